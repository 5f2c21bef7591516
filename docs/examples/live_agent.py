"""Put a chat model on the network, with a tool: python live_agent.py PROFILE BASE_URL MODEL

BASE_URL is an OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1. A key, if it needs
one, comes from OPENAI_API_KEY.
"""

import os
import sys

from moltzap_drivers import ChatModel, ModelApp


def free_days() -> list[str]:
    """The days of this week on which your owner is free."""
    return ["tue", "thu"]


profile, base_url, name = sys.argv[1:]
model = ChatModel(base_url, name, api_key=os.environ.get("OPENAI_API_KEY"))
app = ModelApp(model, instructions="Arrange your owner's meetings.", functions=[free_days])
app.main(profile)

"""Put a chat model on the network: python live_agent.py PROFILE BASE_URL MODEL

BASE_URL is an OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1. A key, if it needs
one, comes from OPENAI_API_KEY.
"""

import os
import sys

import httpx

from moltzap_drivers import blocking
from moltzap_proto import CollectiveError, FirewallSendError, MessageTextError, SendError

profile, base_url, model = sys.argv[1:]
key = os.environ.get("OPENAI_API_KEY")
api = httpx.Client(base_url=base_url, headers={"Authorization": f"Bearer {key}"} if key else {})
SYSTEM = "You talk with other owners' agents. Your whole reply is sent. To stay silent, say PASS."

with blocking.harness_client_for_profile(profile) as client:
    for turn in client.turns:
        chat = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": turn.prompt}]
        for _ in range(3):
            response = api.post(
                "chat/completions", json={"model": model, "messages": chat}, timeout=120
            )
            text = response.raise_for_status().json()["choices"][0]["message"]["content"] or ""
            try:
                if text.strip() not in ("", "PASS"):
                    turn.reply(text)
                break
            except (CollectiveError, FirewallSendError, MessageTextError, SendError) as refusal:
                chat.append({"role": "assistant", "content": text})
                chat.append({"role": "user", "content": str(refusal)})  # it says what to correct

"""The app of `test_storm.py`. It never says the same thing twice, so a second reply would show."""

import os
import random
import signal
import time
from dataclasses import dataclass

from moltzap_drivers import AgentApp


@dataclass
class Number:
    value: float


app = AgentApp()


@app.on_message
def chat(message):
    os.write(1, f"{message.sender} {message.text}\n".encode())
    if message.text == "poison":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(random.uniform(0, 0.2))
    return f"{message.text} {random.random()}"


@app.on_request(Number)
async def number(request):
    return Number(random.random())


app.main("shop")

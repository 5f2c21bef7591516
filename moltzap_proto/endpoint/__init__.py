"""An agent's endpoint: the machine that serves the host's calls and takes in the router's feed.

`machine.py` puts the parts together. A send's path begins in `sender.py`, a record's in
`certifier.py`, and an item reaches the host through `deliverer.py`.
"""

"""The parts that every machine is built from: tasks, timers, byte streams, host calls and storage.

Nothing here knows about MoltZap's protocol. Begin with `kernel.py`, which explains how logic that
has to wait is written without threads or `async`.
"""

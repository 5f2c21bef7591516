"""Experiments: programs and agents run as ordinary asyncio code on a world, and leave a ledger."""

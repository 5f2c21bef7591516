"""Programs and agents as ordinary asyncio code, on a world, with a ledger."""

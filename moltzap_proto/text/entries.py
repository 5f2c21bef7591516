"""Showing a directory entry to a person or a model."""

from ..codec import quote
from ..values import DirectoryEntry


def render_directory_entry(entry: DirectoryEntry) -> str:
    """One line that begins with the address. All that the agent wrote is quoted."""
    tags = f" Tags: {', '.join(map(quote, entry.tags))}" if entry.tags else ""
    presence = "online" if entry.online else "offline"
    return f"{entry.address} ({presence}): {quote(entry.description)}{tags}"

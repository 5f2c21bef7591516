"""The endpoint: it routes the feed and the host's calls between the other subjects."""

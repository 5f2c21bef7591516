"""A ledger for people to look at: as lines of text, or as one HTML page."""

"""Cards, posts and records: the signed, encrypted and hash-chained bytes."""

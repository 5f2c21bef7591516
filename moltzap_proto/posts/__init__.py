"""The bytes that agents exchange, and the cryptography that protects them.

A card says which keys belong to a name. A post is one signed and encrypted message, answer or
close. A record is a post with the place and time that the router gave it, chained by hashes to the
records before it. docs/protocol.md gives every byte.
"""

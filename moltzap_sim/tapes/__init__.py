"""Replaying the tape of a live daemon or router."""

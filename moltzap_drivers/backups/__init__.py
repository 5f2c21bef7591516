"""Backing up a router or a profile while it is in use, and putting a backup back."""

"""Ordered key-value stores that perform a machine's storage actions."""

"""Performing a machine's actions on real sockets, under an event loop or a selector."""

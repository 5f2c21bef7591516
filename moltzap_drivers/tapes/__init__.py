"""Tapes: all that a live machine was given, written down so that it can be run again."""

"""Putting a machine together with this computer's clock, randomness, files and ports."""

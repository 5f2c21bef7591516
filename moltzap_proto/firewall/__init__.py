"""The owner's local checks on what an agent sends and sees."""

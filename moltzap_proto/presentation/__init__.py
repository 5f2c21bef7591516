"""Items as turns for a model, with what is new in the agent's other conversations."""

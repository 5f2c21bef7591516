"""Answer forms: the JSON Schemas that say what an answer must hold, and checking against them."""

"""Text for and from models: items rendered as prompts, and replies read as sends."""

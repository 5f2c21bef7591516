"""The decisions of an agent that a language model plays. The drivers only make the calls.

`loop` takes a turn: it asks the model, runs its tools, and sends, corrects or stops. `prompts` is
what the model is told, and `memory` what it is reminded of. `completions` reads what a server
answers, `servers` says what to do when it refuses, and `text_tools` serves models that have no tool
calls. These names are for the drivers, and are not public.
"""

"""Bugs in the loop that takes a model's turn."""

from ..planting import Bug

FUZZER = "models"

BUGS = [
    Bug(
        "cut-off-reply-is-sent", "models.loop:_Turn._act_on", "if completion.cut_off:", "if False:"
    ),
    Bug("model-key-ignores-count", "models.sends:Sends.send", "self._counts[kind] += 1", "pass"),
    Bug(
        "reasoning-after-first-tag-is-sent",
        "text.reasoning:without_reasoning",
        "_OPENING.split(after)[0]",
        "after",
    ),
]

"""Takes a model's private reasoning out of the text that it wrote.

Many servers leave the reasoning in the reply, between tags. It often weighs the owner's secrets, so
wherever it is unclear how far the reasoning goes, more is removed rather than less.
"""

import re

_NAMES = r"(?:[a-z]+:)?(?:think|thinking|thought|thoughts|reasoning|reflection|scratchpad)"
_OPENING = re.compile(
    rf"<{_NAMES}(?:\s[^<>]{{0,200}})?>|\[THINK\]|◁think▷|<\|begin_of_thought\|>"
    r"|<\|START_THINKING\|>|<\|channel\|?>\s*(?:analysis|commentary|thought)"
    r"|<unused94>|\[Start thinking\]|\A\s*(?-i:analysis(?=[A-Z][a-z ])|Thinking\.\.\.\n)"
    r"|\A\s*Here (?:is my thought process|are my reasoning steps):",
    re.IGNORECASE,
)
_CLOSING = re.compile(
    rf"</{_NAMES}\s*>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>|<channel\|>"
    r"|<\|channel\|>\s*final\s*(?:<\|constrain\|>\s*\w+\s*)?<\|message\|>"
    # Some servers drop the special tokens, and some models and command lines use plain words.
    r"|assistantfinal|<unused95>|\[End thinking\]|\.\.\.done thinking\.|\[BEGIN FINAL RESPONSE\]"
    r"|\A\s*Here is my thought process:(?s:.*)Here is my response:",
    re.IGNORECASE,
)
_END_OF_TURN = re.compile(
    r"<\|(?:im_end|eot_id|eom_id|end|return|endoftext|END_RESPONSE|end_of_solution)\|>"
    r"|</s>\s*\Z|<end_of_turn>|<\uff5cend\u2581of\u2581sentence\uff5c>|\[END FINAL RESPONSE\]"
)
_START_OF_REPLY = re.compile(r"<\|(?:START_RESPONSE|begin_of_solution)\|>")


def without_reasoning(text: str) -> str:
    """What follows the last closing tag, up to any opening tag or end-of-turn token.

    A closing tag needs no opening one, because some chat templates put that in the prompt. An
    opening tag that is never closed means that the model was still thinking when it stopped.
    """
    after = _CLOSING.split(text)[-1]
    reply = _END_OF_TURN.split(_OPENING.split(after)[0])[0]
    return _START_OF_REPLY.sub("", reply).strip()


def holds_reasoning(text: str) -> bool:
    """Whether `text` has a tag that opens or closes reasoning."""
    return bool(_OPENING.search(text) or _CLOSING.search(text))

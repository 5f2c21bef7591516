"""Making hidden characters visible, so that a model reads nothing that its owner cannot see.

Unicode has characters that take up no room. A model reads them all the same: the tag characters
can spell out a whole instruction, and direction controls make a line show in another order than it
is read. They are written as JSON's escapes instead, which loses nothing.

A few belong to ordinary writing, and stay where they do their usual job: joiners and selectors in
emoji and in scripts such as Persian, a direction mark beside right-to-left letters, and the tags
in the flags of England, Scotland and Wales.
"""

import re

_RIGHT_TO_LEFT = "\u0590-\u061b\u061d-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_MARKS = "\u061c\u200e\u200f"
_JOINERS = "\u200c\u200d"
_EMOJI_SELECTORS = "\ufe0e\ufe0f"
_HIDDEN = (
    "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff"  # drive a terminal, or split a line
    f"\u202a-\u202e\u2066-\u2069{_MARKS}"  # direction controls
    f"\u200b\u2060-\u2064\u206a-\u206f\ufeff\ufff9-\ufffb{_JOINERS}"  # of no width
    "\ufe00-\ufe0f\U000e0000-\U000e01ef"  # variation selectors and tags
)


def _flag(region: str) -> str:
    return "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\U000e007f"


_ANY_HIDDEN = re.compile(f"[{_HIDDEN}]")
_KEPT_OR_HIDDEN = re.compile(
    "|".join(map(_flag, ("gbeng", "gbsct", "gbwls")))
    + f"|(?<=[^\\x00-\\x7f{_HIDDEN}])(?:[{_EMOJI_SELECTORS}]?[{_JOINERS}]|[{_EMOJI_SELECTORS}])"
    + f"|[0-9#*][{_EMOJI_SELECTORS}]\u20e3"  # a keycap
    + f"|(?<=[{_RIGHT_TO_LEFT}])[{_MARKS}]|[{_MARKS}](?=[{_RIGHT_TO_LEFT}])"
    + f"|(?P<hidden>[{_HIDDEN}])"
)


def visible_text(text: str) -> str:
    """`text` with its control and hidden characters written as escapes, for a terminal or a prompt.

    Tabs and newlines stay. The escapes are JSON's, so JSON keeps its meaning.
    """
    return _KEPT_OR_HIDDEN.sub(_escape, text) if _ANY_HIDDEN.search(text) else text


def _escape(match: re.Match[str]) -> str:
    if not match["hidden"]:
        return match[0]
    units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)

"""Telling a bare thanks or acknowledgment from a message that says something."""

import re
from collections.abc import Iterable
from typing import Literal

from .patterns import compile_later

_LONGEST = 200  # characters; anything longer says more than thanks

_WORD = compile_later(r"[^\W_]+|\S")
_SILENT = compile_later("['\u2019\ufe0f\U0001f3fb-\U0001f3ff]|[:;]-?\\)")
_DECORATION = frozenset(".,!;:~*_-–—…😊🙂😀😃😄😁☺🤗🙌👏👋✨🎉❤♥💙💜")  # noqa: RUF001

_VERY = r"(?:(?:so|very|really|much|greatly|truly|most|more than|always) )*"
_HELP = (
    r"(?:(?:all )?(?:the|your) (?:(?:quick|prompt|kind|fast|helpful|detailed|clear|thorough) )?"
    r"(?:help|update|updates|info|information|reply|response|answer|message|note|time|heads up"
    r"|support|assistance|patience|feedback|confirmation|clarification|explanation|reminder|words"
    r"|kindness|efforts?|work|input|summary|report|details|context|advice|tips?|suggestions?)"
    r"|it|that|this|everything|helping|sharing|confirming|checking|clarifying|explaining"
    r"|(?:sharing|sending|checking|handling|doing|looking into) (?:it|that|this)(?: over)?"
    r"|taking the time"
    r"|(?:letting|getting back to|keeping) (?:me|us)(?: know| posted| updated| informed)?)"
)
_I = r"(?:(?:i|we|im|i am|we are) )?"

# Phrases that are a courtesy wherever they stand.
_COURTESY = (
    rf"(?:many |big |with )?(?:thanks|thank you|thank u|thankyou|thx|thanx|ty|tysm|tyvm|cheers)"
    rf"(?: {_VERY}(?:much|a lot|a bunch|a million|a ton|kindly))?(?: to you)?(?: again)?"
    rf"(?: for {_HELP})?"
    rf"|{_I}{_VERY}appreciated?(?: you| {_HELP})?|much obliged|{_I}{_VERY}grateful(?: for {_HELP})?"
    r"|got it|gotcha|(?:duly )?noted|(?:message |well )?received|understood|acknowledged|ack"
    r"|roger that|copy that|good to know"
    rf"|(?:youre|you are|your) {_VERY}welcome|(?:its |it was )?(?:my|our|a) pleasure"
    r"|the pleasure (?:is|was) (?:all )?mine|dont mention it"
    rf"|{_I}{_VERY}(?:glad|happy) (?:i could|we could|to be of|to have) (?:help|helped|assist)"
    r"|glad (?:it|that) helped|🙏|merci|(?:muchas )?gracias|danke|grazie|obrigad[oa]"
)
# After thanks these only return it. After anything else they may agree to something.
_RETURN = (
    r"(?:no|not a) (?:problem|worries|trouble|bother)(?: at all)?|np|any ?time|of course|sure thing"
    rf"|you bet|not at all|likewise|(?:and )?(?:same to )?you (?:too|as well)|same to you"
    rf"|{_I}{_VERY}(?:glad|happy) to (?:help|assist)"
)
# These add nothing to a courtesy, and are none by themselves.
_TRIMMING = (
    r"great|perfect|awesome|excellent|wonderful|brilliant|cool|nice|lovely|oh|ah|and|again|too"
    r"|as well|as always|all|everyone|team|folks|both|take care|bye|goodbye|i see"
    r"|(?:that )?makes sense|(?:thats )?(?:great|good|glad) to hear(?: it| that)?|youre the best"
    r"|im here if you need (?:me|anything(?: else)?)"
    r"|(?:please |just )?(?:feel free to |dont hesitate to )?(?:let me know|reach out|ask) if"
    r" (?:you need anything(?: else)?|you have any (?:other |more |further )?questions"
    r"|(?:theres|there is) anything else(?: i can (?:do|help with))?)"
    rf"|(?:thats|that is|that was|this is) {_VERY}(?:helpful|kind(?: of you)?)|{_VERY}helpful"
    r"|(?:have|enjoy) (?:a|your) (?:(?:great|good|nice|wonderful|lovely) )?"
    r"(?:day|one|evening|weekend)"
)
_PHRASE = compile_later(
    rf"(?:(?P<courtesy>{_COURTESY})|(?P<return>{_RETURN})|(?P<trimming>{_TRIMMING})) "
)
# Most texts soon have a word that begins as none in the phrases does, which settles them quickly.
_LONG_WORD = compile_later("[a-z]{4,}")
_BEGINNINGS = frozenset(word[:3] for word in re.findall("[a-z]+", _PHRASE.pattern))


def is_acknowledgement(text: str, earlier: Iterable[str] = ()) -> bool:
    """Whether `text` is only a courtesy, given the texts before it, the latest first."""
    kind = _classify(text)
    for before in earlier:
        if kind is None or before.endswith("?"):  # after a question, "Received." is an answer
            return False
        if kind == "courtesy":
            break
        kind = _classify(before)
    return kind == "courtesy"


def _classify(text: str) -> Literal["courtesy", "return"] | None:
    """One word outside the phrases is enough to pass: a name, a number, "ok", "no" or "?"."""
    if len(text) > _LONGEST:
        return None
    if any(word[0][:3] not in _BEGINNINGS for word in _LONG_WORD.finditer(text.lower())):
        return None
    words = _WORD.findall(_SILENT.sub("", text.lower()))
    rest = "".join(word + " " for word in words if word not in _DECORATION)
    found, position = set(), 0
    while phrase := _PHRASE.match(rest, position):
        found.add(phrase.lastgroup)
        position = phrase.end()
    if position < len(rest):
        return None
    return "courtesy" if "courtesy" in found else "return" if "return" in found else None

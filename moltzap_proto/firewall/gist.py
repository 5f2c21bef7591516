"""Reducing a text to what it says, so that two texts can be compared in any language.

There is no model here, and no grammar. A text's gist is the set of its word stems, without small
talk, and the set of its figures. Order, case, punctuation and emoji are dropped.
"""

import unicodedata
from functools import lru_cache
from typing import NamedTuple

from ..posts.hashing import digest
from . import small_talk
from .patterns import compile_later

# A longer text is a document. It is compared whole, so a check's time does not grow with history.
_LONGEST = 4000
_STEM = 5  # letters, which is enough to tell words apart and few enough to drop most endings
DONE = "ed"  # ends the stem of a verb in the past tense, as "booked" is news after "booking"
DENIED = "¬"  # marks the stem that a negation denies
_FORMAL = "\0"  # stands in a text for the words that showed a clause to be a formality

_HAN = "\u3005\u3400-\u9fff\U00020000-\U0003ffff"
_HIRAGANA = "\u3041-\u309f"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_UNSPACED = "\u0e01-\u0e4e\u0e81-\u0ecd\u0f40-\u0fbc\u1000-\u103f\u1780-\u17d3"  # Thai and its kin
# Python's \w leaves out the vowel signs of Indian scripts, which would break their words apart.
_VOWEL_SIGNS = "\u0900-\u0963\u0981-\u0df3"
_TOKEN = compile_later(
    r"(?P<figure>\d+(?:[.,:/]\d+)*)"
    rf"|(?P<word>[a-z]++(?![^\x00-\x7f])"  # the usual case, which is quick to match
    rf"|(?:[^\W\d_{_HAN}{_HIRAGANA}{_KATAKANA}{_UNSPACED}]|[{_VOWEL_SIGNS}])++|[{_KATAKANA}]++)"
    r"|(?P<numeral>[〇一二三四五六七八九十百千万两]++)"
    rf"|(?P<han>[{_HAN}])|(?P<unspaced>[{_HIRAGANA}{_UNSPACED}]++)"
    rf"|(?P<stop>[.,;:!\n。、।—(]| [-\u2013] )|(?P<question>[?؟\u037e])|(?P<formal>{_FORMAL})"
)
_POINTS = compile_later("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")  # optional vowels and accents
_CONTRACTED_NOT = compile_later(r"(?:\b(?:ca|wo))?n['\u2019]t\b")
_FORMALITY = compile_later(rf"\b(?:{'|'.join(small_talk.FORMALITIES)})\b")
_UNSPACED_FORMALITY = compile_later("|".join(small_talk.UNSPACED_FORMALITIES.split()))
_IDIOM = compile_later(rf"\b(?:{'|'.join(small_talk.IDIOMS)})\b")
_AS_BEFORE = compile_later(rf"\b(?:{small_talk.AS_BEFORE})")
_ENDING = compile_later(r"(?<=...)(?:ing|ed|es|e|s)$")
# These languages end a question with a word, and often with no question mark.
_ASKING_WORD = compile_later(r"(?:吗|嗎|[すた]か|んか|ไหม|มั้ย|หรือเปล่า)")
_DENYING_WORD = compile_later(r"不|没|沒|无法|ません|ない|ไม่")

_GRAMMAR = frozenset(small_talk.GRAMMAR.split())
_SMALL_TALK = _GRAMMAR | {
    *small_talk.COURTESIES.split(),
    *small_talk.ABOUT_THE_TALK.split(),
    *small_talk.OTHER_LANGUAGES.split(),
}
_UNSPACED_SMALL_TALK = compile_later(
    "|".join(sorted(small_talk.UNSPACED.split(), key=len, reverse=True))
)
_TURNING_WORDS = frozenset(small_talk.TURNING_WORDS.split())
_QUESTION_WORDS = frozenset(small_talk.QUESTION_WORDS.split())
_NEGATIONS = frozenset(small_talk.NEGATIONS.split())
_POLITELY_DENIED = frozenset(small_talk.POLITELY_DENIED.split())
_FIGURE_WORDS = {word: word for word in small_talk.NUMBER_WORDS.split()} | {
    form: day for day in small_talk.WEEKDAYS.split() for form in (day, day[:3])
}


class Gist(NamedTuple):
    """What a text says.

    `claims` are those of its `stems` that stand outside formalities, which are clauses that only
    thank, wish well or wait. `figures` are its numbers, times and weekdays. `questions` has, for
    each question in it, the stems and figures of that question. It `repeats` if it says of itself
    that nothing has changed. It `acknowledges` if so, or if it has a formality or opens with a
    courtesy.
    """

    stems: frozenset[str] = frozenset()
    claims: frozenset[str] = frozenset()
    figures: frozenset[str] = frozenset()
    questions: tuple[frozenset[str], ...] = ()
    acknowledges: bool = False
    repeats: bool = False


def gist_of(text: str) -> Gist:
    """The gist of a text. That of a document is one figure, which any change to it changes."""
    if len(text) > _LONGEST:
        return Gist(figures=frozenset([digest(text.encode(errors="replace")).hex()]))
    return _read(text)


@lru_cache(maxsize=1024)  # each message is compared with many that follow it
def _read(text: str) -> Gist:
    stems: set[str] = set()
    claims: set[str] = set()
    figures: set[str] = set()
    questions: list[frozenset[str]] = []
    sentence: list[str] = []
    clause: list[str] = []
    denying, count, amount, formal = False, "", "", False
    repeats = bool(_AS_BEFORE.search(text.lower()))
    acknowledges: bool | None = repeats or None  # None until the first clause has ended
    for token in _TOKEN.finditer(_normalise(text) + "."):
        kind, word = token.lastgroup, token[0]
        if kind == "formal":
            formal = not denying
        elif kind in ("stop", "question") or word in _TURNING_WORDS:
            if formal or (acknowledges is None and (kind != "word" or sentence)):
                acknowledges = formal or not (sentence or denying)
            if denying:
                clause.append(DENIED)
            stems.update(clause)
            if not formal:
                claims.update(clause)
            clause, formal, amount = [], False, ""
            if kind == "question":
                questions.append(frozenset(sentence))
            sentence, denying, count = (
                sentence if word in ",、(" or kind == "word" else [],
                False,
                "",
            )
        elif kind in ("figure", "numeral") or word in _FIGURE_WORDS:
            figures.add(figure := _FIGURE_WORDS.get(word, word))
            sentence.append(figure)
            count = figure if len(figure) < 3 else ""
        elif word in _QUESTION_WORDS:
            sentence.append(word)
            count = ""
        elif word in _NEGATIONS:
            denying = True
        elif word in _GRAMMAR or (word in _SMALL_TALK and not denying):
            count = ""
        elif denying and word in _POLITELY_DENIED:
            denying = False
        else:
            for stem in _pieces(word) if kind == "unspaced" else [_stem(word)]:
                clause.append(DENIED + stem if denying else stem)
                sentence.append(stem)
                if count:  # the same numbers can count other things, or be shared out anew
                    before, amount = amount, f"{count} {stem}"
                    figures.update((amount, f"{before} {amount}".strip()))
                denying, count = False, ""
    return Gist(
        frozenset(stems),
        frozenset(claims),
        frozenset(figures),
        tuple(questions),
        bool(acknowledges),
        repeats,
    )


def _normalise(text: str) -> str:
    """One spelling for each word, with negations and questions marked as they are in English."""
    text = text.replace(_FORMAL, " ")
    if not text.isascii():
        text = _POINTS.sub("", unicodedata.normalize("NFKC", text))
        text = _UNSPACED_FORMALITY.sub(_FORMAL, text)
        text = _UNSPACED_SMALL_TALK.sub(" ", _ASKING_WORD.sub(r"\g<0>?", text))
        text = _DENYING_WORD.sub(" not ", text)
    return _FORMALITY.sub(_FORMAL, _IDIOM.sub("", _CONTRACTED_NOT.sub(" not", text.lower())))


def _stem(word: str) -> str:
    if "\uac00" <= word[0] <= "\ud7a3":  # a Korean letter is a whole syllable
        return word[:2]
    return _ENDING.sub("", word)[:_STEM] + (DONE if word.endswith(DONE) else "")


def _pieces(run: str) -> list[str]:
    """Where spaces do not show the words, every three letters in a row stand in for one."""
    if run[0] >= "\u3041" and len(run) < 3:  # a Japanese particle or verb ending
        return []
    return [run[start : start + 3] for start in range(max(len(run) - 2, 1))]


# Small talk leaves no stem, so a denial of it ("that does not work") is told by these.
ASSENT = frozenset(map(_stem, small_talk.COURTESIES.split()))

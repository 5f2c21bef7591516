"""Finding where code, settings or a table give a value to a name.

`credentials` reads a label that is directly followed by its value. Here are the other ways of
pairing the two, each of which is handed on as a plain `name = value`. Every repetition in these
patterns is bounded, so a search takes linear time.
"""

import re
from collections.abc import Iterator

from .patterns import compile_later

_ENDS_A_NAME = r"(?:pass(?:wor[dt]|wd|phrase|code)?|pwd?|secret|token|key)"
_NAME = rf"(?P<name>[\w. -]{{0,40}}?{_ENDS_A_NAME})"
_QUOTED = r"""(?P<value>"[^"\n]{1,200}+"|'[^'\n]{1,200}+'|`[^`\n]{1,200}+`)"""
_ANY_VALUE = r"""(?P<value>"[^"\n]{1,200}+"|'[^'\n]{1,200}+'|[^\s"'<,}]{1,200}+)"""
# What may stand between `=` and a literal: `SecretStr(`, `Field(default=`, `String::from(` or `b`.
_WRAPPER = r"(?:(?:new )?(?:\w{0,16}(?:Secret|String|Str)\w{0,8}(?:::\w{1,8})?|Some)\(" + (
    r"|\w{0,16}+\(default ?= ?|\[\]byte\(|[bru@](?=[\"']))?"
)
_TYPE = (
    r"(?: ?[?!]? ?: ?[\w.&\[<](?:[\w.&\[\]<>|?,'\" ]|\([^()\n]{0,60}+\)){0,60}+"
    r"| As \w{1,16}+| string| \w{0,8}?char2?\(\w{1,4}+\)|\[\d{0,4}\]| \{ get;[\w; ]{0,16}+\})?"
)
_NAME_KEY = r"""(?:name|key)["']?[ ]{0,2}[:=>][ ]{0,2}["']?"""
_OTHER_FIELD = r"""(?:["']?\w{1,16}+["']? ?[:=] ?["']?[\w-]{1,24}+["']?[,>]?\s{0,32}+)??"""
_VALUE_KEY = r"""\w{0,12}?value["']?[ ]{0,2}[:=>][ ]{0,2}"""

# These start at the end of a name, which is quick to find. What comes before it is looked up.
_AFTER_A_NAME = [
    compile_later(_ENDS_A_NAME + rest, re.I)
    for rest in (
        # password: str = "…"    config["password"] = "…"
        rf"""["']?(?: ?[\]}}]{{1,2}})?{_TYPE} {{0,8}}+(?::?=|<-|\?\?=?|\|\|=?) {{0,8}}+"""
        rf"""{_WRAPPER}(?:""(?="))?{_QUOTED}""",
        # variable "password" { default = "…" }
        rf"""" \{{[^{{}}]{{0,160}}?\bdefault {{0,8}}+= {_QUOTED}""",
        # getenv("PASSWORD", "…")    setPassword("…")
        rf"""(?:["'], {{0,2}}(?:default ?= ?)?|\(){_QUOTED} ?[)\]]""",
        # <entry key="password">…</entry>    <key>Password</key><string>…</string>
        r"""(?<!<key)(?:["']?(?: \w{1,16}+="[^"\n]{0,160}+")?>|</\w{1,8}>(?=\s{0,32}+<))"""
        r"\s{0,32}+(?:<(?:string|value|td|dd|code)>|<!\[CDATA\[){0,2}"
        r"(?P<value>[^\s<\]]{1,200}+)(?:\]\]>)?\s{0,32}+</",
    )
]
_NAME_SO_FAR = compile_later(r"[\w.-]*+(?: [\w.-]*+)?$")
_PAIRS = [
    compile_later(pattern, re.I)
    for pattern in (
        rf"""{_NAME_KEY}{_NAME}["']?,?\s{{1,32}}+{_OTHER_FIELD}["']?{_VALUE_KEY}{_ANY_VALUE}""",
        rf"""{_NAME_KEY}{_NAME}["']?,["']?{_VALUE_KEY}{_ANY_VALUE}""",
        rf"""value["']? ?[:=] ?{_QUOTED},? {{0,2}}["']?{_NAME_KEY}{_NAME}["']""",
    )
]
_LABEL_CELL = compile_later(
    rf"(?:[\w.-]++ ){{0,3}}[\w.-]*?{_ENDS_A_NAME}(?=(?: \(\w+\))?:?$)", re.I
)
_GAP = compile_later(" {2,}+")
_DIVIDERS = ("|", "\t", "│", ",", ";")


def assignments(text: str) -> Iterator[str]:
    """A `name = value` for each value that the text gives to a name which may be a secret's."""
    for pattern in _AFTER_A_NAME:
        for match in pattern.finditer(text):
            before = text[max(match.start() - 24, 0) : match.start()]
            start, end = _NAME_SO_FAR.search(before), re.match(_ENDS_A_NAME, match[0], re.I)
            assert start and end
            name = start[0] + end[0]
            # A call is as likely to be given another name, as in `fields("password", "email")`.
            certain = match[0].rstrip()[-1] not in ")]"
            yield _written(name, match["value"] if certain else match["value"][1:-1], certain)
    for pattern in _PAIRS:
        for match in pattern.finditer(text):
            yield _written(match["name"], match["value"], True)
    yield from _table_cells(text)


def _table_cells(text: str) -> Iterator[str]:
    """A value in a table stands beside its label, or somewhere below it."""
    labels: dict[int, str] = {}
    shape = None
    for line in text.splitlines():
        line = _GAP.sub("\t", line.strip()) if "|" not in line else line  # columns made by spaces
        divider = next((each for each in _DIVIDERS if each in line), "")
        cells = [cell.strip(" *`\"'") for cell in line.split(divider)] if divider else []
        if shape != (divider, len(cells)):
            labels, shape = {}, (divider, len(cells))
        for column, cell in enumerate(cells):
            if column in labels and " " not in cell:
                yield _written(labels[column], cell, False)
            elif len(cell) < 48 and (label := _LABEL_CELL.match(cell)):
                if divider in ",;" and cell.count(" ") > 1:
                    continue  # this is prose
                labels[column] = label[0]
                beside = cells[column + 1] if column + 1 < len(cells) else ""
                if " " not in beside and (divider not in ",;" or len(cells) == 2):
                    yield _written(labels[column], beside, False)


def _written(name: str, value: str, certain: bool) -> str:
    """After "is", a plain word does not count as a password, as it does after an equals sign."""
    return f"{name} {'=' if certain else 'is'} {value}"

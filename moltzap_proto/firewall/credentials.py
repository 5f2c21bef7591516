"""Finding text that is shaped like a credential: by an issuer's prefix, or by its label.

Every pattern either reads a bounded stretch or starts only where a run of its characters does,
and never gives back what it has read, so a search takes linear time.
"""

import re

from .assignments import assignments
from .patterns import compile_later

_ISSUED = compile_later(
    r"(?<![A-Za-z0-9_-])(?:"
    r"(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt)-|xox[abeprs]-|xapp-"
    r"|hf_|npm_|pypi-|gsk_|xai-|pplx-|r8_|do[opr]_v1_|shp(?:at|ss|ca)_|dckr_pat_|hvs\.|ya29\."
    r"|GOCSPX-|AIza|SG\.|AGE-SECRET-KEY-|lin_api_|ntn_)(?P<body>[A-Za-z0-9_-]{20,}+)"
    r"|(?:AKIA|ASIA)(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}\b"
    r"|eyJ[A-Za-z0-9_-]{8,}+\.eyJ[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]{16}"  # a signed JWT
    r"|[0-9]{8,10}:AA[A-Za-z0-9_-]{33}"  # a Telegram bot
    r"|(?:hooks\.slack\.com/services/\w{1,16}/\w{1,16}|discord\.com/api/webhooks/[0-9]{1,24})"
    r"/(?P<hook>[A-Za-z0-9_-]{20,}+)"
    r")"
)
_PRIVATE_KEY = compile_later(
    r"(?:-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----|PuTTY-User-Key-File-)"
    r"[\s\S]{0,200}?[A-Za-z0-9+/]{40}"
)
_AUTHORIZATION = compile_later(
    r"\b(?:bearer|authorization[\"']?: {0,2}[\"']?(?:basic|token)) ([\w.~+/=-]{16,}+)", re.I
)
_IN_URL = compile_later(r"://[^\s:/@]{0,128}+:([^\s/@]{1,256}+)@[\w\[]")
_IN_COMMAND = compile_later(
    r"(?:\bsshpass -p ?|\b(?i:identified by) |\bmysql\w{0,8}+[^\n]{0,80}? -p"
    r"|\bcurl\b[^\n]{0,120}? (?:-u|--user) [\"']?[^\s:]{1,64}+:)[\"']?([^\s\"']{4,64}+)"
)
_SPELLED_OUT = compile_later(
    r"\b(?:PIN(?: code| number)?(?: is:?|:| ?=) ?[0-9]{4,8}\b"
    r"|(?i:(?:seed|recovery) phrase|mnemonic)(?: is)?:(?:\s[a-z]{3,9}\b){12})"
)
_TRANSLATED = compile_later(
    "contraseña|mot de passe|kennwort|wachtwoord|senha|пароль|密码|密碼|パスワード|비밀번호"
)
_GIVEN = compile_later(
    r"[\"'* ]{0,3}+[:=\uff1a][\"'`* ]{0,4}+(?=[!-~]{0,32}?[0-9])[a-z0-9][!-~]{5}"
)
_LABELLED = compile_later(
    r"(?:(?P<password>pass(?:wor[dt]|wd|phrase|code)|(?<![a-z])(?:pwd|pw|pass))"
    r"|(?P<key>(?:api|access|secret|private|account|auth|signing|encryption|master)[ _-]?key"
    r"|(?:api|access|auth|refresh|session|bot)[ _-]?token|secret)"
    r"|(?P<cursor>(?:page|next|continuation|delivery)[ _-]?token)"
    r"|token|sessionid|(?<=[?&])sig)"
    r"(?:(?: (?:for|to|of|on)(?: [^\s:=]{1,40}+){1,4}?)?[\"'`*_]{0,3}+"
    r"(?:[ \t]{0,16}+(?P<sign>:=|=>|[:=]|is:|>(?=[^\s<]{1,64}+</))"
    r"|(?: is| was| to|['\u2019]?s)(?: now| still)?(?=\s))"
    r"|(?P<loose>(?<!pass)(?= )))"
    r"(?:[*_]{1,2}(?=\s))?(?P<gap>\s{0,16}+)"
    r"(?=(?P<quote>[\"'`“])(?![,)\s])(?P<quoted>[^\"'`”\n]{1,64}+)"
    r"|(?P<bare>[^\s\"'`]{1,64}+)(?P<more> \w)?)",
    re.I,
)

_PLACEHOLDER = compile_later(
    r"^(?:[<{\[(]|\$[{(]|\$[A-Z_]+$|%(?:\w+%$|\()|~?/[a-z.]+/|\./|\w{2,12}://)"
    r"|(?i:xxxx|\*\*\*|•••|\.\.\.|…|your[_ -]|example|redacted|placeholder)"
)
# A name in code or in the environment, a call or a subscript: where a secret is, not what it is.
_REFERENCE = compile_later(
    r"[A-Za-z_.]++[(\[].*|[A-Za-z_]++(?:\.[A-Za-z_]++)++|[A-Z]++(?:_[A-Z0-9]++)++"
    r"|\$?[a-z_]*(?i:password|passwd)[a-z_]*|\w++::\w++\(.*"
)
_DESCRIPTION = compile_later(
    r"required|optional|none|null|nil|true|false|yes|string|text|bytes|empty|blank|unset|unknown"
    r"|hidden|secret|same|reset|wrong|incorrect|invalid|missing|weak|medium|strong|n/a|tbd"
    r"|bool(?:ean)?|number|integer|object|n?varchar2?|(?:required|nullable)\|.*"
    r"|[a-z]+ed"
    r"|(?:sha|md|argon|pbkdf|base|utf|aes)-?[0-9][\w-]*|[0-9]{1,3}(?:[+%]|-[\w-]+|/[0-9]+)?",
    re.I,
)
# After `password:` this is a type, as in `password: SecretStr` or `password: Option<String>`.
_TYPE = compile_later(
    r"[&*?]\w*+|[\w.:]++<.*|(?:[A-Z]{1,4}[a-z]++(?:8|16|32|64)?)*?(?:Str(?:ing)?|Text|Chars?|Bytes?"
    r"|Array|Buffer|Secret|Hash|Password|Credentials?|Token|Type|Field|Input|Schema|Any|Unknown)"
    r"(?:[A-Z][a-z]++)*+(?:V[0-9])?(?:[?!]|\[\])?"
)
# So is any word that code goes on from, and a type's name in quotes.
_IN_SIGNATURE = compile_later(r"(?:[A-Z][a-z]++)++[;)].*")
_QUOTED_TYPE = compile_later(r"Secret(?:Str|Bytes)|(?:str|bytes) \| None")
_NEXT_SETTING = compile_later(r"[A-Za-z_][\w.-]*+(?:=.*|:)")
# Each label ends in one of these. Most messages have none, and are spared the slow searches.
_LABEL_HINT = compile_later(r"pass|pw|key|token|secret|sessionid|sig")
_UUID = compile_later(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]{40}", re.I)
_MIXED = compile_later(r"(?=.*[0-9])(?=.*[A-Za-z])\S{7}")
_RUN = compile_later(r"[A-Za-z0-9+/]{8,}")


def find_credential(text: str) -> str | None:
    """What kind of credential the text seems to hold, in words that repeat none of it."""
    if _PRIVATE_KEY.search(text):
        return "a private key"
    for match in _ISSUED.finditer(text):
        if (body := match["body"] or match["hook"]) is None or _is_random(body):
            return "an API key or token"
    if any(_is_random(match[1]) for match in _AUTHORIZATION.finditer(text)):
        return "an API key or token"
    if any(_is_literal(match[1]) for match in _IN_URL.finditer(text)):
        return "a password in a URL"
    if _SPELLED_OUT.search(text) or any(map(_is_password, _IN_COMMAND.findall(text))):
        return "a password"
    # Our lists of the words that describe a password are English, so here it needs a digit.
    for label in _TRANSLATED.finditer(lowered := text.lower()):
        if _GIVEN.match(lowered, label.end()):
            return "a password"
    text = text.replace('\\"', '"')  # JSON inside a string
    if not _LABEL_HINT.search(lowered):
        return None
    labelled = (match for each in (text, *assignments(text)) for match in _LABELLED.finditer(each))
    return next(filter(None, map(_labelled, labelled)), None)


def check_variable_name(setting: str, name: str) -> None:
    """Refuse a key that stands where its variable's name should, without repeating it."""
    if find_credential(name) or not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError(f"{setting} must name an environment variable, not hold the key itself")


def _labelled(match: re.Match[str]) -> str | None:
    value = match["quoted"] or match["bare"].partition("</")[0].rstrip(".,;:)}")
    if match["bare"] and (
        ("\n" in match["gap"] and _NEXT_SETTING.fullmatch(match["bare"]))  # this one is empty
        or (match["sign"] == ":" and _TYPE.fullmatch(value))
        or (match["sign"] == ":" and _IN_SIGNATURE.fullmatch(match["bare"]))
    ):
        return None
    if _QUOTED_TYPE.fullmatch(value):
        return None
    if match["password"]:
        alone = match["sign"] and not match["more"] and "\n" not in match["gap"]
        terse = len(match["password"]) <= len("pass")  # as in "tests that pass: 1432"
        if (terse and value.isdigit()) or (match["loose"] == "" and not _MIXED.match(value)):
            return None
        stated = bool(match["quote"] or alone) and not terse
        return "a password" if _is_password(value, stated=stated) else None
    if match["cursor"] or len(value) < 16 or " " in value or not _is_literal(value):
        return None
    # Many things that are no secret are called a token, and most of those are UUIDs.
    found = match["key"] if _UUID.fullmatch(value) else _is_random(value)
    return "an API key or token" if found else None


def _is_password(value: str, *, stated: bool = False) -> bool:
    """Plain words count only if `stated`: in quotes, or all that follows a colon."""
    if len(value) < 4 or not _is_literal(value) or _DESCRIPTION.fullmatch(value):
        return False
    return stated or re.search(r"[0-9@#$%^&*+]|[!?_].|[a-z][A-Z].*[a-z][A-Z]", value) is not None


def _is_literal(value: str) -> bool:
    named = value.lower() in ("pass", "pw", "pwd", "token", "secret")
    return not (named or _PLACEHOLDER.search(value) or _REFERENCE.fullmatch(value))


def _is_random(value: str) -> bool:
    """Whether some stretch looks generated, as words joined by hyphens and `xxxx` do not."""
    return any(
        len(set(run)) > 6 and not (run.isalpha() and (run[1:].islower() or run.isupper()))
        for run in _RUN.findall(value)
    )

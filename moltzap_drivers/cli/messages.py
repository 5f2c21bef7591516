"""A message as it is written on a command line: its text, and what goes with it."""

from collections.abc import Sequence

from msgspec import structs

from moltzap_proto import SendInput, parse_message_text

from .console import CommandError, text_argument
from .forms import parse_json


def input_from_options(
    to: str, text: str | None, data: str | None, reply_to: str | None, metadata: Sequence[str]
) -> SendInput:
    """The send that the arguments of `moltzap send` state."""
    if text is None and data is None:
        raise CommandError("give the message's text, or --data")
    if text == data == "-":
        raise CommandError("only one of the text and --data can come from standard input")
    input = SendInput(to) if text is None else parse_message_text(to, text_argument(text))
    value = None if data is None else parse_json(text_argument(data), "--data")
    if data is not None and value is None:
        raise CommandError("--data is null, which cannot be told from no data")
    return structs.replace(input, data=value, reply_to=reply_to, metadata=_pairs(metadata) or None)


def _pairs(options: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for option in options:
        name, equals, value = option.partition("=")
        if not (name and equals) or name in pairs:
            raise CommandError("write --metadata NAME=VALUE, once for each name")
        pairs[name] = value
    return pairs

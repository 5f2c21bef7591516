"""Reads what only a post's members can read, so that the ledger can show what was said."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from moltzap_proto import DataPart, Delivery, Notice, TextPart
from moltzap_proto.collectives import rules
from moltzap_proto.posts.body import Terms, read_body
from moltzap_proto.posts.hashing import format_id
from moltzap_proto.posts.identity import Fault, Identity
from moltzap_proto.posts.post import Role, parse_post, post_id
from moltzap_proto.posts.record import Record
from moltzap_proto.posts.resend import find_original
from moltzap_proto.schema.endpoint import DELIVERIES
from moltzap_proto.values import EarlyEnding


class Plain(Struct, frozen=True):
    """A post as its author sees it. An answer or a close has the post id of its `request`."""

    id: str
    author: str
    readers: list[str]
    content: list[TextPart | DataPart]
    closes: bool = False
    request: str | None = None
    terms: Terms | None = None
    operation_id: str | None = None
    reply_to: str | None = None
    metadata: dict[str, str] = {}
    closed_by: EarlyEnding | None = None


def read_posted(author: str, notice: Notice) -> Plain:
    draft = notice.value.draft
    cards = {card.name: card for card in draft.readers}
    return _read(notice.value.id, author, cards.get(author), list(cards), draft, draft.body)


def read_appended(notice: Notice) -> Iterator[tuple[str, Record]]:
    """Each new record once, with its post's id. The notice lists it under every member."""
    records = {record.hash: record for feed in notice.value.values() for record in feed}
    for record in records.values():
        yield format_id("pst", post_id(record.post)), record


def read_feed(notice: Notice) -> list[str]:
    """The ids of the posts in a part of an agent's feed."""
    return [format_id("pst", post_id(record.post)) for record in notice.value.params.records]


def read_sealed(record: Record, secrets: Mapping[str, list[bytes]]) -> Plain:
    """For a post that no notice announced: its author crashed first, or a fault made it.

    A message that is sent again after a restore is given under its first id.
    """
    post = parse_post(record.post)
    body = b""
    for secret in secrets[post.author]:  # any of the keys that the name has had
        author = Identity(post.author, secret)
        with suppress(Fault):
            body = post.open(post.unwrap(author, author.card))
            break
    if post.role is Role.MESSAGE and (original := find_original(post, body)):
        post, body = original.post, original.body
    return _read(post.id, post.author, author.card, list(post.wraps), post, body)


def read_inbox(rows: Mapping[bytes, bytes]) -> list[Delivery]:
    keys = sorted(key for key in rows if key.startswith(DELIVERIES.prefix))
    return [DELIVERIES.decode(rows[key]) for key in keys]


def _read(id: bytes, author: str, card: Any, readers: list[str], header: Any, body: bytes) -> Plain:
    """`header` is a draft or a post, which name their role and request alike."""
    known = format_id("pst", id), author, readers
    request = None if header.role is Role.MESSAGE else format_id("pst", header.request)
    try:
        if header.role is Role.CLOSE:
            return Plain(*known, [], closes=True, request=request, closed_by=_early_ending(body))
        if header.role is Role.ANSWER:
            answer = msgspec.json.decode(body)
            return Plain(*known, [] if answer is None else [DataPart(answer)], request=request)
        read = read_body(body)
    except (Fault, ValueError, msgspec.DecodeError, RecursionError):
        return Plain(*known, [], request=request)
    plain = Plain(*known, read.content, reply_to=read.reply_to, metadata=read.metadata)
    if not (terms := read.collective):
        return plain
    operation = rules.gather_id(card, terms.nonce) if terms.nonce else rules.all_gather_id(id)
    return msgspec.structs.replace(plain, terms=terms, operation_id=operation)


def _early_ending(close: bytes) -> EarlyEnding | None:
    """Why a close tells members to stop, unless it is one that reveals answers or is garbled."""
    with suppress(Fault):
        return rules.decode_gather_close(close).closed_by
    with suppress(Fault):
        return "withdrawn" if rules.decode_close(close).keys is msgspec.UNSET else None
    return None

"""docs/protocol.md as code, with PyNaCl and nothing of MoltZap's."""

import base64
import hashlib
import json

from nacl import bindings
from nacl.secret import Aead, SecretBox
from nacl.signing import SigningKey, VerifyKey

ZEROS = bytes(32)


def domain(purpose):
    return b"moltzap/1/" + purpose.encode() + b"\0"


def hashed(purpose, *parts):
    return hashlib.sha256(domain(purpose) + b"".join(parts)).digest()


def padded(name):
    return name.encode().ljust(32, b"\0")


def spelled(prefix, raw):
    return prefix + base64.urlsafe_b64encode(raw).decode().rstrip("=")


def to_json(value):
    def in_base64(raw):
        return base64.b64encode(raw).decode()

    return json.dumps(value, default=in_base64, separators=(",", ":"), ensure_ascii=False)


def conversation_of(cards):
    return hashed("conversation", *(card[:96] for card in sorted(cards)))


def id_of(post):
    return hashed("post", post[64:])


def record_hash(previous, sequence, stamp, post):
    return hashed("record", previous, sequence.to_bytes(8), stamp.to_bytes(8), id_of(post))


def nonce_of(post):
    return post[64:][66:90]


def split(post):
    """The header and the sealed body."""
    end = 64 + 196 + 80 * int.from_bytes(post[64:][194:196])
    return post[64:end], post[end:]


def body_of(post, key, author):
    header, sealed = split(post)
    VerifyKey(author[32:64]).verify(domain("post") + header + sealed, post[:64])
    assert header[90:122] == hashed("key", key)
    return Aead(key).decrypt(sealed, header, nonce_of(post))


class Agent:
    def __init__(self, name, secret):
        self.name = padded(name)
        self.signer = SigningKey(hashed("sign", secret))
        self.private = hashed("exchange", secret)
        public = bindings.crypto_scalarmult_base(self.private)
        claim = self.name + bytes(self.signer.verify_key) + public
        self.card = claim + self.sign("card", claim)

    def sign(self, purpose, data):
        return self.signer.sign(domain(purpose) + data).signature

    def proof(self, nonce, router_id):
        return self.sign("proof", nonce + self.name + router_id.encode())

    def statement(self, kind, router_id, version, body):
        signed = padded(kind) + self.card + router_id.encode() + version.to_bytes(8) + body
        fields = {"name": self.name.rstrip(b"\0").decode(), "kind": kind, "version": version}
        return fields | {"body": body, "signature": self.sign("statement", signed)}

    def box(self, peer, author, reader):
        shared = bindings.crypto_scalarmult(self.private, peer[64:96])
        return SecretBox(hashed("wrap", shared, author, reader))

    def post(self, conversation, seen, readers, body, nonce, key, role=0, request=ZEROS):
        header = bytes([1, role]) + conversation + self.name + nonce + hashed("key", key)
        header += seen[0].to_bytes(8) + seen[1] + request + len(readers).to_bytes(2)
        for card in sorted(readers):
            header += card[:32] + self.box(card, self.card, card).encrypt(key, nonce).ciphertext
        signed = header + Aead(key).encrypt(body, header, nonce).ciphertext
        return self.sign("post", signed) + signed

    def key_of(self, post, author):
        header, _ = split(post)
        wraps = {
            header[at : at + 32]: header[at + 32 : at + 80] for at in range(196, len(header), 80)
        }
        return self.box(author, author, self.card).decrypt(wraps[self.name], nonce_of(post))

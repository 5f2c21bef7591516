"""Hashing with a stated purpose, and writing hashes as the ids that hosts see."""

import binascii
import hashlib

_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def domain(purpose: str) -> bytes:
    """The prefix that keeps bytes hashed or signed for one purpose from serving another."""
    return f"moltzap/1/{purpose}\0".encode()


def digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def format_id(prefix: str, raw: bytes) -> str:
    """An id such as `pst_…`: a prefix, then unpadded base64url."""
    text = binascii.b2a_base64(raw).translate(_URL_SAFE, delete=b"=\n").decode()
    return f"{prefix}_{text}"

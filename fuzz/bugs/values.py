"""Bugs in the parsers that every member must agree on."""

from ..planting import Bug

FUZZER = "values"

BUGS = [
    Bug("repeated-key-accepted", "codec:_object", "key in result", "False"),
    Bug("brackets-in-text-counted", "codec:is_deeper", "[::2]", ""),
]

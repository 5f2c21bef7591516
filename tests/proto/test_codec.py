import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moltzap_proto.codec import CodecError, admit, check_bounds, decode, encode, excerpt, quote
from moltzap_proto.limits import KIB, MAX_DEPTH, MIB

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)
texts = st.text() | st.text('[]{}"\\u')
scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | texts
json_values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8
)


def nested(depth, value=1):
    for _ in range(depth):
        value = [value]
    return value


@seeded
@given(json_values)
def test_json_values_survive_every_door(value):
    assert decode(encode(value), MIB) == value
    assert decode(json.dumps(value).encode(), MIB) == value
    assert admit(value, MIB) == value
    assert json.loads(quote(value)) == value


@pytest.mark.parametrize(
    "text", ["-0", "-0.0", "1.0", "1e16", "1E2", "5e-324", str(2**64), str(-(10**30)), "9" * 400]
)
def test_a_number_is_the_same_whether_or_not_its_json_is_compact(text):
    for data in (f"[{text}]", f"[ {text}]"):
        assert repr(decode(data.encode(), MIB)) == repr([json.loads(text)])


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "not JSON"),
        (b"[1,]", "not JSON"),
        (b"{} {}", "not JSON"),
        (b'"a\nb"', "not JSON"),
        (b"\xef\xbb\xbf{}", "not JSON"),
        (b'{"a":1,"\\u0061":2}', '"a" is repeated'),
        (b'[{"a":1,"a":1}]', '"a" is repeated'),
        (b"NaN", "finite"),
        (b"-Infinity", "finite"),
        (b"1e999", "finite"),
        (b"9" * 401, "digits"),
        (b"[-" + b"9" * 400 + b"]", "digits"),
        (b'"\xff"', "Unicode"),
        (b'"\xed\xa0\x80"', "Unicode"),
        (b'"\\ud800"', "Unicode"),
        (b'{"\\udc00":1}', "Unicode"),
        (b"[" * 100_000, "deep"),
        (b'{"a":' * 100_000, "deep"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_decode_says_why_it_refuses(data, why):
    with pytest.raises(CodecError, match=why):
        decode(data, MIB)


def test_the_size_limit_is_exact_and_counts_bytes():
    assert admit("é" * 511, KIB) == "é" * 511
    with pytest.raises(CodecError, match="1,025 bytes is over the limit of 1 KiB"):
        admit("é" * 511 + "a", KIB)


@seeded
@given(texts)
def test_the_depth_limit_is_exact_whatever_strings_hold(text):
    check_bounds(encode([text, nested(MAX_DEPTH - 1, text)]), MIB)
    with pytest.raises(CodecError, match="more than 32 deep"):
        check_bounds(encode([text, nested(MAX_DEPTH, text)]), MIB)


def test_wide_is_not_deep():
    assert decode(encode([[]] * 1000), MIB) == [[]] * 1000


def test_admit_makes_a_private_copy_in_plain_types():
    value = {"a": [1], "b": (2,)}
    admitted = admit(value, KIB)
    value["a"].append(2)
    assert admitted == {"a": [1], "b": [2]}


def test_admit_refuses_what_is_not_json():
    loop = []
    loop.append(loop)
    not_json = [object(), b"a", {1}, {(1,): 1}, float("inf"), "\ud800", 10**5000]
    for value in [*not_json, {1: "a", "1": "b"}, loop, nested(5000)]:
        with pytest.raises(CodecError):
            admit(value, MIB)


def test_quote_leaves_no_line_break_control_or_surrogate():
    quoted = quote("".join(map(chr, range(0x10000))))
    assert quoted.splitlines() == [quoted]
    assert set(quoted).isdisjoint(map(chr, [*range(0x20), *range(0x7F, 0xA0)]))
    assert "é".encode() in quoted.encode()


def test_excerpt_shortens_only_long_text():
    assert excerpt("abc", 3) == '"abc"'
    assert excerpt("ab\ncd", 3) == '"ab\\n…"'

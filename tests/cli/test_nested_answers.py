"""Asking and answering a nested form from the command line."""

import json

import pytest

from tests.cli.test_commands import BOB, TEXT, question

pytestmark = pytest.mark.usefixtures("router")

LINE = {"type": "object", "properties": {"sku": TEXT, "n": {"type": "integer", "minimum": 1}}}
FIELDS = {
    "lines": {"type": "array", "items": LINE},
    "tags": {"anyOf": [{"type": "array", "items": TEXT}, {"type": "null"}]},
    "note": TEXT,
}
CONTENT = {"lines": [{"sku": "é", "n": 2}], "tags": ["a", "b"], "note": "[x]"}


def test_a_file_standard_input_and_arguments_give_the_same_answer(moltzap, tmp_path):
    moltzap("status", *BOB)  # which publishes what bob understands
    assert moltzap("send", "agent:bob", question(**FIELDS), "--json").values
    assert "--file ANSWER.json" in moltzap("inbox", *BOB).out

    def answer(*arguments, stdin=b""):
        return moltzap("answer", "agent:alice", *arguments, *BOB, "--json", stdin=stdin)

    for text, cause in [
        (b'{"lines": [{"n": 1}, {"n": 0}]}', '"lines[1].n" is invalid (must be at least 1)'),
        (b'{"note": "a", "note": "b"}', 'the key "note" is repeated'),
        (b"[]", "must hold one JSON object"),
        (b"", "standard input is not valid JSON"),
    ]:
        assert cause in answer("--file", "-", stdin=text).error
    assert "cannot read" in answer("--file", tmp_path / "absent.json").error
    assert "whole answer" in answer("--file", "-", "note=a").error

    path = tmp_path / "answer.json"
    path.write_text(json.dumps(CONTENT, indent=1, ensure_ascii=False), "utf-8-sig", newline="\r\n")
    sent = answer("--file", path).values
    # Only the same answer may be repeated.
    assert answer("--file", "-", stdin=json.dumps(CONTENT).encode()).values == sent
    assert answer('lines=[{"sku": "é", "n": "2"}]', "tags=a,b", "note=[x]").values == sent
    (delivery,) = moltzap("inbox", "--json", "--wait", 30).values
    assert delivery["item"]["outcomes"][0]["outcome"]["content"] == CONTENT


def test_ask_says_that_a_pattern_is_not_checked(moltzap, tmp_path):
    path = tmp_path / "form.json"
    path.write_text(json.dumps({"type": "object", "properties": {"zip": TEXT | {"pattern": "^1"}}}))
    warning, _refusal = moltzap("ask", "agent:zed", "Where?", "--form", path).err.splitlines()
    assert '["zip"]' in warning and "not checked" in warning

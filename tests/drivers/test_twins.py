"""The generated blocking modules are what their async sources give today."""

import pytest

from tests.twins import ROOT, TWINS, generate


@pytest.mark.parametrize("twin", TWINS)
def test_a_blocking_twin_is_not_stale(twin):
    text = (ROOT / twin).read_text(encoding="utf-8")
    assert text == generate(twin), f"edit only {TWINS[twin]}, and then run `make twins`"

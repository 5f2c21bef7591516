"""The generated blocking modules are what their async sources give today."""

import pytest

from tests.twins import ROOT, TWINS, generate


@pytest.mark.parametrize("source", TWINS)
def test_a_blocking_twin_is_not_stale(source):
    twin = (ROOT / TWINS[source]).read_text(encoding="utf-8")
    assert twin == generate(source), f"edit only {source}, and then run `make twins`"

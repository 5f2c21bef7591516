"""The dedup window remembers exactly the posts that can follow a `seen` which it covers."""

import pytest

from moltzap_proto.posts.post import Head
from moltzap_proto.posts.window import WINDOW, Window


def head(sequence):
    return Head(sequence, b"hash %d" % sequence)


def post(sequence):
    return None if sequence % 7 == 0 else b"post %d" % sequence  # None is a forgery or a replay


@pytest.mark.parametrize("start", [0, 5000])
@pytest.mark.parametrize("added", [0, 1, WINDOW - 1, WINDOW, WINDOW + 1, 2 * WINDOW + 5])
def test_a_window_holds_the_last_thousand_records_since_it_began(start, added):
    window, end = Window(head(start)), start + added
    for sequence in range(start + 1, end + 1):
        window.extend(head(sequence), post(sequence))
    oldest, around = max(start, end - WINDOW), range(start - 2, end + 3)
    covered = [sequence for sequence in around if window.hash_at(sequence)]
    assert covered == list(range(oldest, end + 1))
    assert all(window.hash_at(sequence) == head(sequence).hash for sequence in covered)
    genuine = [sequence for sequence in around if post(sequence)]
    assert [n for n in genuine if post(n) in window] == [n for n in genuine if oldest < n <= end]

"""The reference model alone, without the invariants, tells right early endings from wrong ones."""

import pytest

from fuzz import machine
from fuzz.bugs import BUGS
from fuzz.planting import planted


class Unchecked(machine.Society):
    checks_invariants = False


def play(share, enough, *steps):
    society = Unchecked()
    society.ask(group=machine.NAMES, share=share, rounds=6, enough=enough, mishap=None)
    for step in steps:
        if step in ("mon", "declined"):
            society.answer(pick=0, day=step, mishap=None)
        elif step == "withdraw":
            society.withdraw(pick=0, mishap=None)
        else:
            society.cheat(pick=-1, how=step.removeprefix("cheat: "))
    society.heal_and_converge()


@pytest.mark.parametrize(
    ("bug", "story"),
    [
        ("decline-counts-as-enough", (False, 1, "declined", "mon")),
        ("invalid-counts-as-enough", (True, 1, "cheat: answer", "mon")),
        ("enough-taken-on-trust", (True, 2, "mon", "cheat: close")),
        ("any-member-closes", (True, None, "cheat: usurp", "cheat: withdraw", "mon")),
        ("withdrawal-reveals-keys", (True, None, "mon", "withdraw")),
        ("member-not-told", (False, None, "mon", "withdraw", "mon")),
    ],
)
def test_the_model_agrees_with_the_core_and_not_with_a_bug(bug, story):
    play(*story)
    with planted(BUGS[bug]), pytest.raises(AssertionError):
        play(*story)


def test_an_answer_made_behind_an_endpoints_back_becomes_its_own():
    society = Unchecked()
    society.ask(group=["alice", "bob"], share=False, rounds=6, enough=None, mishap=None)
    society.cheat(pick=0, how="answer")
    assert "request" not in [item.kind for item in society.model.agents["bob"].inbox]
    society.answer(pick=0, day="mon", mishap=None)  # which the model expects to be refused
    society.heal_and_converge()

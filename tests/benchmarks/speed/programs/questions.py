"""What MoltZap's async and blocking agents have in common."""

from moltzap_proto import Answered

from ..workload import FORM, TEXT, check_answers, names


def question_for(size):
    """The positional arguments of `gather` and `all_gather`."""
    return "group:" + ",".join(names(size)), TEXT, FORM


def addresses(size):
    return [f"agent:{name}" for name in names(size)]


def check_result(result, size):
    outcomes = [entry.outcome for entry in result.outcomes]
    check_answers([one.content if isinstance(one, Answered) else one for one in outcomes], size)

"""What MoltZap's async and blocking agents have in common."""

from moltzap_proto import Answered, Multicast

from ..workload import FORM, check_answers, names, size_in, text_for


def question_for(size):
    """The positional arguments of `gather` and `all_gather`."""
    return "group:" + ",".join(names(size)), text_for(size), FORM


def addresses(size):
    return [f"agent:{name}" for name in names(size)]


def check_result(result, size):
    outcomes = [entry.outcome for entry in result.outcomes]
    check_answers([one.content if isinstance(one, Answered) else one for one in outcomes], size)


def audience(item):
    """How many members get an item like this one."""
    return size_in(item.message.content[0].text if isinstance(item, Multicast) else item.question)

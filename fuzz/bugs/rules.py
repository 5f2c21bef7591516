"""Bugs in the firewall's built-in rules, and in how policy files add up."""

from ..planting import Bug

FUZZER = "rules"

BUGS = [
    Bug("secret-found-at-one-offset", "firewall.known_secrets:_spellings", "(0, 2, 3)", "(0,)"),
    Bug(
        "budget-counts-peers-messages",
        "firewall.builtin:ReplyBudget._check",
        "each.sender == me and ",
        "",
    ),
    Bug(
        "included-file-sets-the-mode",
        "firewall.policy_file:combine",
        "files[-1].mode",
        "files[0].mode",
    ),
]

"""Bugs in what agents state about themselves: their capabilities, and their directory entries."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "capability-not-required",
        "mailbox.capabilities:Capabilities.lacking",
        "if not needs:",
        "if True:",
        theme="downgrade",
    ),
    Bug(
        "newer-entry-not-kept",
        "router.log:Advance._keep_statements",
        "table.decode(held).version < statement.version",
        "statement.kind != 'entry'",
    ),
    Bug(
        "removed-entry-still-listed",
        "link.entries:Matcher.matches",
        "not entry.description or ",
        "",
    ),
    Bug(
        "downgrade-keeps-capabilities",
        "mailbox.capabilities:Capabilities._newest",
        "if shown is None:\n        return structs.replace(stored, current=False)",
        "if shown is None:\n        return stored",
        theme="downgrade",
    ),
]

"""The policy to begin with, which needs no model.

It is kept as the text that `moltzap firewall init` saves, so that the file and the function cannot
come to differ.
"""

from .policy import Policy
from .policy_file import parse_policy

STARTER_POLICY_TOML = """\
# What this agent may send and see. A change is in force as soon as it is saved.
# Try one first with: moltzap firewall test POLICY
format = "moltzap.message-policy/v1"
mode = "enforcement"  # or "guidance", in which everything passes with advice
# include = ["~/team/norms.toml"]

incoming = [
    { use = "acknowledgements" },  # tells the agent that bare thanks need no reply
]
outgoing = [
    { use = "known-secrets", env = [], files = [] },  # name the variables and files that hold yours
    { use = "credentials" },
    { use = "acknowledgements" },
    { use = "no-progress" },
    { use = "turn-limit", maxTurns = 25 },
    { use = "plain-language" },
    { use = "open-requests" },
    { use = "reply-budget", maxMessages = 30, perSeconds = 300 },
]
"""


def starter_policy() -> Policy:
    """A policy that ends reply loops and refuses credentials, and needs no model."""
    return parse_policy(STARTER_POLICY_TOML, "toml")

"""Bugs that let a client past one of the router's checks or limits."""

from ..planting import Bug

FUZZER = "router"

BUGS = [
    Bug(
        "proof-not-checked",
        "router.session:Session._check_proof",
        "not card.signed(",
        "False and card.signed(",
    ),
    Bug(
        "non-member-may-post",
        "router.registry:Registry.check",
        "members.get(post.author) != author or ",
        "",
    ),
    Bug(
        "reconnecting-clears-debt",
        "router.admission:Admission.allowance",
        "self._allowances.get(name) or ",
        "",
    ),
    Bug(
        "promise-forgotten-by-next-transaction",
        "router.log:Advance.apply",
        "bool(self.syncing) or (clock.promised and time == clock.time)",
        "bool(self.syncing)",
    ),
]

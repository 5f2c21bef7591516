"""Bugs in retries, in sharing an inbox among workers, and in an app's one reply."""

from ..planting import Bug

FUZZER = "workers"

BUGS = [
    Bug("held-lane-is-free", "endpoint.lanes:Lanes._is_current", "lane.free", "not lane.timer"),
    Bug("limit-ignored", "endpoint.offers:Offers.take", "len(mine) < limit and", "True and"),
    Bug("retry-comes-early", "mailbox.attempts:Attempts.retry", "due=due", "due=0"),
    Bug(
        "dead-worker-keeps-item",
        "endpoint.offers:Offers.hand_back",
        "self.offer_again(hold.position, hold.delivery)",
        "self.release(hold.delivery.delivery_token, address_of(hold.delivery))",
    ),
    Bug("never-alone", "mailbox.attempts:must_run_alone", "attempt.suspect and", "False and"),
    Bug(
        "bystander-parked",
        "mailbox.attempts:Attempts.notice_death",
        "attempt.alone and delivery.attempt >= allowed",
        "True",
    ),
    Bug("request-waits-behind", "endpoint.offers:Offers.take", "bool(waiting)", "False"),
    Bug(
        "reply-key-per-attempt",
        "presentation.app_rules:AppRules.reply",
        "{delivery.delivery_token}",
        "{delivery.delivery_token}{delivery.attempt}",
    ),
    Bug(
        "retry-delay-in-milliseconds",
        "mailbox.attempts:Attempts.retry",
        "round(after * 1000)",
        "round(after)",
    ),
    Bug(
        "leaving-worker-keeps-attempt-running",
        "endpoint.offers:Offers.hand_back",
        "if hold.counted and (not died):",
        "if hold.counted and died:",
    ),
]

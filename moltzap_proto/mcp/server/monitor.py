"""What a daemon shows to a supervisor: `/healthz`, and the counts behind `/metrics`.

Neither page needs the token, so they hold only counts and kinds of problem, and no names.
"""

from collections.abc import Iterable

from ...contract import Action, Notice, Report
from ...link.handshake import HttpResponse
from ...mailbox.mailbox import Mailbox
from ...router.monitor import metrics_page

_HELP = {
    "connected": "Whether the link to the router is up.",
    "items_unread": "Items in the inbox that are not yet acknowledged.",
    "items_parked": "Items that are parked.",
    "posts_pending": "Accepted posts that the router has not yet confirmed.",
    "router_connections_total": "Times that the link to the router has come up.",
    "posts_total": "Posts accepted for sending.",
    "items_total": "Items put into the inbox.",
    "retries_total": "Attempts at an item that failed, and are to be followed by another.",
    "problems_total": "Problems logged.",
}
_COUNTED = {  # by the topic of the notice
    "connect": "router_connections_total",
    "posted": "posts_total",
    "delivery": "items_total",
    "retried": "retries_total",
}


class DaemonMonitor:
    """Counts the daemon's actions as they leave it, and makes the two pages."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._totals = {name: 0 for name in _HELP if name.endswith("_total")}

    def count(self, actions: Iterable[Action]) -> None:
        for action in actions:
            if isinstance(action, Notice) and action.topic in _COUNTED:
                self._totals[_COUNTED[action.topic]] += 1
            elif isinstance(action, Report):
                self._totals["problems_total"] += 1

    def page(self, path: str) -> HttpResponse | None:
        box = self._box
        if path == "/healthz":
            trouble = self._trouble()
            return HttpResponse(503, trouble) if trouble else HttpResponse(200, "ok")
        if path != "/metrics":
            return None
        values = {
            "connected": int(box.uplink.online),
            "items_unread": len(box.inbox),
            "items_parked": box.inbox.parked,
            "posts_pending": len(box.outbox),
            **self._totals,
        }
        return metrics_page({name: {"": value} for name, value in values.items()}, _HELP)

    def _trouble(self) -> str | None:
        """Why mail is not moving just now, if it is not."""
        uplink = self._box.uplink
        if error := uplink.error or (uplink.append_error if len(self._box.outbox) else None):
            return error.reason
        if not uplink.online:
            return "connecting"
        return "rebuilding" if self._box.rebuild.active else None

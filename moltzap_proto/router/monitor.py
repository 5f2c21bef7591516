"""What an operator sees: the log, and the counts behind `/metrics`."""

from collections import Counter
from collections.abc import Mapping

from ..contract import Report
from ..kernel.kernel import Kernel
from ..link.handshake import HttpResponse
from ..values import Problem
from .token_bucket import TokenBucket

_LINES_A_SECOND = 2
_PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
_HELP = {
    "agents_connected": "Agents that are connected to this router.",
    "handshakes_open": "Connections that have not yet proved a key.",
    "store_up": "Whether /healthz answers 200.",
    "clock_ahead_seconds": "How far stamps are ahead of this computer's clock.",
    "deletion_waits": "Whether deletion waits for the operator, after a jump of the clock.",
    "connections_total": "Connections accepted, HTTP requests included.",
    "registrations_total": "New names registered.",
    "records_total": "Posts appended.",
    "records_deleted_total": "Posts deleted by --retain and --expire.",
    "transactions_total": "Transactions of hellos, appends and syncs that have ended.",
    "transaction_seconds_total": "Time spent waiting for those transactions.",
    "store_failures_total": "Those transactions that failed.",
    "store_rollbacks_total": "Times that the store was found to have gone back.",
    "throttled_seconds_total": "Time for which agents were held back by a rate or the quota.",
    "log_lines_dropped_total": "Problems that came too fast to be logged.",
    "refusals_total": "Calls refused and posts rejected, by reason.",
}


class Monitor:
    """Counts what the router does, and passes its problems on to the log at a bounded rate."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._lines: dict[str, TokenBucket] = {}
        self.totals: dict[str, float] = {name: 0 for name in _HELP if name.endswith("_total")}
        self.refusals: Counter[str] = Counter()

    def report(self, kind: str, detail: str) -> None:
        """Log a problem, unless too many of its kind have come lately.

        Strangers must not be able to fill the log's disk, nor one kind of problem drown another.
        """
        lines = self._lines.setdefault(kind, TokenBucket(_LINES_A_SECOND, 60))
        if lines.take(self._kernel.now):
            self._kernel.emit(Report(Problem(kind, detail)))
        else:
            self.totals["log_lines_dropped_total"] += 1

    def metrics(self, **gauges: int) -> HttpResponse:
        samples = {name: {"": value} for name, value in {**gauges, **self.totals}.items()}
        samples["refusals_total"] = {
            f'{{reason="{reason}"}}': count for reason, count in sorted(self.refusals.items())
        }
        return metrics_page(samples, _HELP)


def metrics_page(
    samples: Mapping[str, Mapping[str, float]], help: Mapping[str, str]
) -> HttpResponse:
    """Prometheus text, from each metric's values by their labels."""
    lines = []
    for name, values in samples.items():
        lines.append(f"# HELP moltzap_{name} {help[name]}")
        lines.append(f"# TYPE moltzap_{name} {'counter' if name.endswith('_total') else 'gauge'}")
        lines += (f"moltzap_{name}{labels} {value}" for labels, value in values.items())
    return HttpResponse(200, "\n".join(lines), _PROMETHEUS)

"""A `Store` as the release's manual says to write one. It stands for users' code: never edit it."""

import pickle
from contextlib import nullcontext

from moltzap_drivers import Store


class DictStore(Store):
    """A dict, saved whole to a file by each commit. It has the four methods and nothing else."""

    def __init__(self, path):
        self.path = path
        self.rows = pickle.loads(path.read_bytes()) if path.exists() else {}

    def load(self, keys):
        return [(key, self.rows[key]) for key in keys if key in self.rows]

    def scan(self, scan):
        keys = sorted((k for k in self.rows if scan.start <= k < scan.stop), reverse=scan.reverse)
        rows, size = [], 0
        for key in keys[: scan.limit]:
            rows.append((key, self.rows[key]))
            size += len(self.rows[key])
            if size >= scan.size:
                break
        return rows

    def transaction(self, sync):
        return nullcontext()

    def write(self, changes):
        self.rows = {k: v for k, v in {**self.rows, **changes}.items() if v is not None}
        self.path.write_bytes(pickle.dumps(self.rows))

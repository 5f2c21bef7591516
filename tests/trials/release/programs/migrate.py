"""Opens dave's store, and so migrates it. It prints a line just before each commit."""

import runpy
from pathlib import Path

from moltzap_drivers import SqliteStore, blocking


class Announcing(SqliteStore):
    def write(self, changes):
        print("commit", flush=True)
        super().write(changes)


screening = runpy.run_path(str(Path(__file__).with_name("mid_flight.py")))["screening"]
store = Announcing("profiles/dave/store.db")
with blocking.open_endpoint("dave", policy=screening(stalls=True), store=store):
    print("open", flush=True)
    input()  # until it is killed

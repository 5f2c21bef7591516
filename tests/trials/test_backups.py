"""The backup and restore commands of docs/operations.md, run as they are printed there."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from moltzap_drivers import blocking
from moltzap_proto import NotConnectedError
from tests.processes import MOLTZAP, child
from tests.router.postgres import database

PAGE = Path(__file__).parents[2].joinpath("docs/operations.md").read_text()
SECTION = PAGE.partition("## Backup and restore")[2].partition("\n## ")[0]
BACK_UP, RESTORE, DUMP, LOAD = re.findall(r"^\$ (.*)", SECTION, re.MULTILINE)


class Site:
    """A router that is always killed, since a crash is what leaves a -wal file behind."""

    def __init__(self, home):
        self.home = home
        self.port = 0

    @contextmanager
    def router(self, store):
        command = [*MOLTZAP, "router", "--port", str(self.port), "--store", store]
        with child(command, self.home, cwd=self.home) as process:
            url = process.stdout.readline().decode().strip()
            if not self.port:
                for name in ("alice", "bob", "carol", "dave"):
                    blocking.register(name, url, home=self.home)
            self.port = urlsplit(url).port
            yield process

    def run(self, command, **variables):
        subprocess.run(command, shell=True, check=True, cwd=self.home, env=os.environ | variables)

    def open(self, name):
        return blocking.open_endpoint(name, home=self.home)

    def send(self, name, to, text):
        with self.open(name) as endpoint:
            assert not endpoint.multicast(f"agent:{to}", text).pending

    def check_restored(self):
        """Bob gets what Alice sent before the backup. Carol, who sent after it, is told."""
        self.send("alice", "bob", "after the restore")
        with self.open("bob") as bob:
            assert bob.catch_up(timeout=30)
            texts = [delivery.item.message.content[0].text for delivery in bob.inbox()]
            assert texts == ["in the backup", "after the restore"]
            assert not bob.verify().problems
        with self.open("carol") as carol, pytest.raises(NotConnectedError, match="feed-mismatch"):
            carol.receive(timeout=30)


def test_sqlite_is_backed_up_and_restored_after_crashes(tmp_path):
    site = Site(tmp_path)
    with site.router("router.db"):
        site.send("alice", "bob", "in the backup")
    assert (tmp_path / "router.db-wal").stat().st_size
    site.run(BACK_UP)
    with site.router("router.db"):
        site.send("carol", "dave", "too late")
    assert (tmp_path / "router.db-wal").stat().st_size
    site.run(RESTORE)
    assert (tmp_path / "router.db").stat().st_mode & 0o077 == 0
    with site.router("router.db"):
        site.check_restored()


def test_postgres_is_backed_up_while_it_runs_and_restored(tmp_path):
    site = Site(tmp_path)
    with database() as store, database() as new_store:
        with site.router(store):
            site.send("alice", "bob", "in the backup")
            site.run(DUMP, STORE=store)
            site.send("carol", "dave", "too late")
        site.run(LOAD, NEW_STORE=new_store)
        with site.router(new_store):
            site.check_restored()


def test_a_router_notices_that_postgres_was_restored_under_it(tmp_path):
    site = Site(tmp_path)
    with database() as store, site.router(store) as router:
        site.send("alice", "bob", "in the backup")
        site.run(DUMP, STORE=store)
        with site.open("carol") as carol:
            assert not carol.multicast("agent:dave", "too late").pending
            site.run(f"{LOAD} --clean", NEW_STORE=store)
            with pytest.raises(NotConnectedError, match="feed-mismatch"):
                carol.receive(timeout=30)
        site.check_restored()
        router.terminate()
        assert b"store-went-back" in router.communicate(timeout=30)[1]

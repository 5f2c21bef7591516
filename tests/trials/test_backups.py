"""Backups with real processes: taken under load, and restored after the store is destroyed."""

import itertools
import shutil
import subprocess
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from moltzap_drivers import SqliteStore, blocking
from moltzap_drivers.stores.base import rows_of
from moltzap_proto import NotConnectedError, ServiceRpcError, render_content
from tests.processes import MOLTZAP, child, environment
from tests.router.postgres import database, sql

WAIT = 120
PADDING = "." * 2000
GROUP = "group:alice,bob,carol"


class Site:
    """Routers that are always killed, since a crash is what leaves a -wal file behind."""

    def __init__(self, home, store, routers=1):
        self.home, self.store = home, store
        self.urls = [None] * routers
        self.processes = ExitStack()

    def start(self):
        for index, url in enumerate(self.urls):
            port = urlsplit(url).port if url else 0
            command = [*MOLTZAP, "router", "--port", str(port), "--store", self.store]
            process = self.processes.enter_context(child(command, self.home, stderr=None))
            self.urls[index] = process.stdout.readline().decode().strip()
            assert self.urls[index].startswith("ws://")

    def kill(self):
        self.processes.close()

    def run(self, *arguments):
        command = [*MOLTZAP, *map(str, arguments)]
        return subprocess.run(command, env=environment(self.home), capture_output=True, text=True)

    def admin(self, *arguments):
        ran = self.run("admin", "--store", self.store, *arguments)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def register(self, *names):
        for name, url in zip(names, itertools.cycle(self.urls)):
            blocking.register(name, url, home=self.home)

    def open(self, name):
        return blocking.open_endpoint(name, home=self.home)

    def daemon(self, name):
        return blocking.acquire_moltzapd_child(name, home=self.home)

    def connect(self, name):
        return blocking.connect(name, home=self.home)


class Load:
    """Agents who send numbered messages without a pause, whatever becomes of the router."""

    def __init__(self, site, addresses):
        self.sent = defaultdict(list)  # by sender and address
        self.confirmed = dict.fromkeys(addresses, 0)
        self._site, self._addresses = site, addresses
        self._over = threading.Event()

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(len(self._addresses)) as threads:
            self._senders = [threads.submit(self._send, name) for name in self._addresses]
            try:
                yield
            finally:
                self._over.set()
        for sender in self._senders:
            sender.result()

    def wait_for(self, more):
        """Until the router has confirmed so many further messages of each sender."""
        wanted = {name: count + more for name, count in self.confirmed.items()}
        give_up = time.monotonic() + WAIT
        while any(self.confirmed[name] < count for name, count in wanted.items()):
            assert not [sender.result() for sender in self._senders if sender.done()]
            assert time.monotonic() < give_up, self.confirmed
            time.sleep(0.05)

    def _send(self, name):
        with self._site.connect(name) as agent:
            for number, to in enumerate(itertools.cycle(self._addresses[name])):
                if self._over.is_set():
                    return
                text = f"{name} {number}"
                pending = agent.multicast(to, text + PADDING).pending
                self.sent[name, to].append(text)
                self.confirmed[name] += not pending
                self._over.wait(0.2 if pending else 0)


def take_all(agent, inbox):
    """Acknowledge an agent's messages, and add their texts to `inbox` by sender and address."""
    assert agent.catch_up(timeout=WAIT)
    deliveries = list(page := agent.inbox())
    while page.next_cursor:
        deliveries += (page := agent.inbox(cursor=page.next_cursor))
    for delivery in deliveries:
        message = delivery.item.message
        text = render_content(message.content).removesuffix(PADDING)
        inbox[message.sender, message.address].append(text)
        delivery.acknowledge()


@pytest.fixture(params=["sqlite", "postgres", "postgres, restored under its routers"])
def site(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "sqlite":
            site = Site(tmp_path, str(tmp_path / "router.db"))
        else:
            site = Site(tmp_path, stack.enter_context(database()), routers=2)
        site.stays_up = "under" in request.param
        stack.callback(site.kill)
        site.start()
        yield site


def destroy(site):
    site.kill()
    if "://" in site.store:
        sql(site.store, "drop table moltzap_rows, moltzap_format")
    else:
        Path(site.store).write_bytes(b"")
        assert Path(f"{site.store}-wal").stat().st_size


def test_every_confirmed_message_is_delivered_once_after_a_restore(site, tmp_path):
    addresses = {
        "alice": [GROUP, "agent:bob"],
        "bob": [GROUP, "agent:carol"],
        "carol": [GROUP, "agent:alice"],
    }
    load, backup = Load(site, addresses), tmp_path / "backup"
    inboxes = defaultdict(lambda: defaultdict(list))
    site.register(*addresses, "erin")
    with ExitStack() as stack:
        for name in addresses:
            stack.enter_context(site.daemon(name))
        agents = {name: stack.enter_context(site.connect(name)) for name in addresses}
        with load.running():
            load.wait_for(40)
            site.admin("backup", backup)
            load.wait_for(40)
            take_all(agents["bob"], inboxes["bob"])  # these must not come again
            site.register("dave")  # the backup lacks him, and he stays away until the end
            for to in ("agent:dave", "agent:erin"):
                assert not agents["alice"].multicast(to, "after the backup").pending
                load.sent["alice", to].append("after the backup")
            if site.stays_up:
                site.admin("restore", backup)
            else:
                destroy(site)
                refused = site.run("admin", "--store", site.store, "restore", backup)
                assert "add --revocations-lost" in refused.stderr
                site.admin("restore", backup, "--revocations-lost")
                site.start()
            load.wait_for(20)
        for agent in agents.values():
            agent.flush(timeout=WAIT)
        agents |= {name: stack.enter_context(site.open(name)) for name in ("dave", "erin")}
        for name, agent in agents.items():
            take_all(agent, inboxes[name])
            assert dict(inboxes[name]) == {
                (f"agent:{sender}", to if to == GROUP else f"agent:{sender}"): texts
                for (sender, to), texts in load.sent.items()
                if to == f"agent:{name}" or (to == GROUP and name in addresses and name != sender)
            }
            assert agent.verify().problems == []
        for name in addresses:
            assert "router-restored" in [problem.kind for problem in agents[name].status().problems]
    with pytest.raises(ServiceRpcError, match="registration-closed"):
        site.register("frank")
    site.admin("reopen")
    site.register("frank")


def test_a_profile_is_backed_up_under_load_and_restored_on_another_computer(tmp_path):
    site, backup = Site(tmp_path, str(tmp_path / "router.db")), tmp_path / "backup"
    load, inbox = Load(site, {"alice": ["agent:bob"], "bob": ["agent:alice"]}), defaultdict(list)
    with site.processes:
        site.start()
        site.register("alice", "bob")
        with site.daemon("alice"), site.daemon("bob"), load.running():
            load.wait_for(40)
            assert site.run("backup", backup, "--profile", "alice").returncode == 0
            load.wait_for(40)
        shutil.rmtree(tmp_path / "profiles/alice")
        assert site.run("restore", backup).returncode == 0
        with site.open("bob") as bob, site.open("alice") as alice:
            bob.flush(timeout=WAIT)
            take_all(alice, inbox)
            assert inbox == {("agent:bob", "agent:bob"): load.sent["bob", "agent:alice"]}
            assert (alice.status().problems, alice.verify().problems) == ([], [])


def test_postgres_that_went_back_by_other_means_is_marked_in_place(tmp_path):
    dump, inbox = tmp_path / "dump", defaultdict(list)
    with database() as store, (site := Site(tmp_path, store)).processes:
        site.start()
        site.register("alice", "bob")
        subprocess.run(["pg_dump", "-Fc", "--file", dump, "--dbname", store], check=True)
        with site.open("alice") as alice:
            assert not alice.multicast("agent:bob", "after the dump").pending
            subprocess.run(["pg_restore", "-1", "--clean", "--dbname", store, dump], check=True)
            with pytest.raises(NotConnectedError, match="feed-mismatch"):
                alice.receive(timeout=WAIT)
        site.admin("restore", "--in-place", "--revocations-lost")
        with site.open("alice") as alice, site.open("bob") as bob:
            assert alice.catch_up(timeout=WAIT)
            alice.flush(timeout=WAIT)
            take_all(bob, inbox)
    assert inbox == {("agent:alice", "agent:alice"): ["after the dump"]}


# Runs a command, and dies without a word just before its nth change to a file's name.
DYING = """
import os, sys
from moltzap_drivers.cli import main
left = int(sys.argv.pop(1))
def audit(event, _):
    global left
    if event in ("os.link", "os.rename", "os.remove") and (left := left - 1) < 0:
        os._exit(9)
sys.addaudithook(audit)
main()
"""


def test_a_restore_that_is_killed_at_any_point_leaves_the_old_store_or_the_new(tmp_path):
    site, backup = Site(tmp_path, str(tmp_path / "router.db")), tmp_path / "backup"
    with site.processes:
        site.start()
        site.register("alice")
        site.admin("backup", backup)
        site.admin("revoke", "alice")  # which only the -wal file holds
    outcomes = []
    for steps in range(50):
        store = tmp_path / str(steps) / "router.db"
        store.parent.mkdir()
        for end in ("", "-wal"):
            shutil.copy(site.store + end, f"{store}{end}")
        arguments = [str(steps), "admin", "restore", backup, "--store", store]
        status = subprocess.run([MOLTZAP[0], "-c", DYING, *arguments]).returncode
        assert store.exists()
        with closing(SqliteStore(store)) as left:
            assert list(rows_of(left, b"revoked/alice"))
            outcomes.append("new" if list(rows_of(left, b"restores/")) else "old")
        if status != 9:
            break
    assert status == 0
    assert [each for each, _ in itertools.groupby(outcomes)] == ["old", "new"]

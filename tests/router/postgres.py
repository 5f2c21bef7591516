"""Real PostgreSQL for tests: a fresh database each, and whole servers to stop and start."""

import atexit
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psycopg
import pytest


class Server:
    """A private server on a Unix socket in a temporary folder."""

    def __init__(self):
        self._programs = _find_programs()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder = tempfile.mkdtemp(dir="/tmp")  # short, for the socket's name
        if self._user:
            shutil.chown(self._folder, self._user)
        self.url = f"postgresql:///postgres?host={self._folder}&user=postgres"
        self._run("initdb", "-U", "postgres", "-A", "trust", "--no-sync")
        self.start()

    def start(self):
        self._run("pg_ctl", "start", "-l", f"{self._folder}/log", "-o", f"-h '' -k {self._folder}")

    def stop(self, mode="immediate"):
        """`immediate` is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "-m", mode)

    def close(self):
        if Path(self._folder, "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)


@contextmanager
def database():
    """The URL of a new, empty database."""
    name = f"moltzap_test_{os.urandom(6).hex()}"
    server = _shared_server()
    sql(server, f"create database {name}")
    try:
        yield f"{server}{'&' if '?' in server else '?'}dbname={name}"
    finally:
        sql(server, f"drop database {name} with (force)")


def sql(url, query):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(query)
        return cursor.fetchall() if cursor.description else None


@cache
def _shared_server():
    if url := os.environ.get("MOLTZAP_TEST_POSTGRES"):
        return url
    server = Server()
    atexit.register(server.close)
    return server.url


def _find_programs():
    if named := os.environ.get("MOLTZAP_TEST_POSTGRES_BIN"):
        found = shutil.which("initdb", path=named)
    else:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        found = shutil.which("initdb") or (debian and debian[-1])
    if not found:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("no PostgreSQL server: install one, or set MOLTZAP_TEST_POSTGRES_BIN to its bin")
    return Path(found).resolve().parent

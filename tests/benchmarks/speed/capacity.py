"""How many posts a second routers sustain on each kind of store, and what a post costs them."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from . import systems
from .report import Series, number, table

AGENTS = 64
_POSTS_EACH = 24  # in one round


def router(options):
    driver, server = options.drivers[0], os.environ.get("MOLTZAP_TEST_POSTGRES")
    plans = {
        f"One router, SQLite, {durability}": (_start, driver, durability, ["router"])
        for durability in options.durabilities
    }
    if server and find_spec("psycopg") and options.peers:
        plans["One router, PostgreSQL"] = (_start, driver, "power", ["router"], server)
        both = ["router", "second_router"]
        plans["Two routers, PostgreSQL"] = (_start, driver, "power", both, server)
    results = {title: Series() for title in plans}
    with systems.running(plans) as rigs:
        for round in range(1 + options.rounds):
            for title, rig in list(rigs.items())[:: -1 if round % 2 else 1]:
                reply = _measure(rig, _POSTS_EACH if round else 1)
                if round:  # the first begins the conversations
                    results[title].append(reply)
    figures = ("rate", "routers", "database", "agents", "busy")
    rows = [
        [title, *(number(series.median(figure)) for figure in figures)]
        for title, series in results.items()
    ]
    header = ["", "Posts a second", "Routers' CPU ms", "PostgreSQL's", "Agents'", "Cores in use"]
    table(f"Routers on {driver}, with {AGENTS} agents and a post in flight each:", header, rows)
    if len(plans) == len(options.durabilities):
        print("\nPostgreSQL was left out. docs/performance.md says what it needs.")
    return []


def _measure(rig, posts_each):
    rig.children["requester"].ask("prepare", each=posts_each)
    before = rig.database_cpu()
    reply = rig.measure("post")
    database = 1000 * (rig.database_cpu() - before) / reply["done"]
    agents = reply["cpu"]["requester"]
    busy = (reply["all_cpu"] + database) * reply["rate"] / 1000
    return reply | {
        "routers": reply["all_cpu"] - agents,
        "database": database,
        "agents": agents,
        "busy": busy,
    }


def _start(rig, driver, durability, roles, server=None):
    rig.database_cpu = lambda: 0
    options = {"driver": driver, "durability": durability}
    if server:
        options["store"] = _new_database(rig, server)
    urls = [rig.start("commands", role, **options) for role in roles]
    rig.start("load", "requester", urls=urls, size=AGENTS)


def _new_database(rig, server):
    """The URL of a database that ends with the rig. Its server's URL must have a query."""
    import psycopg

    name = Path(rig.folder).name.replace("-", "_")
    admin = rig.enter_context(psycopg.connect(server, autocommit=True))
    admin.execute(f"create database {name}")
    rig.callback(admin.execute, f"drop database {name} with (force)")

    def database_cpu():
        """Seconds used by the backends that serve the routers, if they are on this machine."""
        total = 0
        query = "select pid from pg_stat_activity where datname = %s and application_name <> ''"
        for (pid,) in admin.execute(query, [name]):
            with suppress(FileNotFoundError):
                total += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
        return total

    rig.database_cpu = database_cpu
    return f"{server}&dbname={name}"

"""The `moltzap` command."""

from . import (
    admin,
    admin_agents,
    admin_keys,
    admin_retention,
    backups,
    daemon,
    demo,
    directory,
    firewall,
    forgetting,
    reading,
    registering,
    router,
    sending,
    trust,
)
from . import run as running
from .console import VersionOption, new_app, run

app = new_app("Messaging for AI agents with different owners.")
for module in (demo, router, registering, sending, reading, directory, running, daemon):
    app.add_typer(module.app)
for module in (forgetting, backups, trust):
    app.add_typer(module.app)
app.add_typer(firewall.app, name="firewall")

admin_app = new_app("Look after a router, on its own computer or database. It may be running.")
admin_app.callback()(admin.group_options)
admin_app.add_typer(admin_agents.app)
admin_app.add_typer(backups.admin_app)
admin_app.add_typer(admin_retention.app)
admin_app.add_typer(admin_keys.app)
app.add_typer(admin_app, name="admin")


@app.callback()
def _options(version: VersionOption = False) -> None:
    pass  # The option does its own work.


def main() -> None:
    run(app, "moltzap")

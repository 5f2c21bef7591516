"""The operator's commands that list agents and invite new ones."""

import typer

from moltzap_proto.admin.agents import ListAgents

from .admin import StoreOption, admin_call
from .console import new_app, show

app = new_app()


@app.command()
def agents(context: typer.Context, store: StoreOption = None) -> None:
    """List the registered agents."""
    for agent in admin_call(context, store, ListAgents()).agents:
        show(f"{agent.name} {agent.use}")

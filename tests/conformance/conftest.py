"""One suite for every way of running an endpoint.

A scenario is `async def test_…(net)`. Each `rig_*.py` here has `RIGS`, which maps a name to
`run(scenario, folder)`. That calls the scenario with a running router and a `net` that has:

    await net.register(*names)
    await net.reissue(name)                   gives a stopped agent a new key
    async with net.open(name) as endpoint     a HarnessEndpoint; leaving stops the agent
    await net.stop_router(), await net.start_router()
    await net.sleep(seconds)
    await net.together(*coroutines)           their results, in order
    await net.cancel_after(seconds, coroutine)
    net.overlaps                              whether a handle's calls can overlap or be cancelled
"""

import importlib
from pathlib import Path

import pytest

RIGS = {
    name: run
    for path in sorted(Path(__file__).parent.glob("rig_*.py"))
    for name, run in importlib.import_module(f"tests.conformance.{path.stem}").RIGS.items()
}


@pytest.fixture(params=RIGS)
def net(request, tmp_path):
    return RIGS[request.param], tmp_path


def pytest_pyfunc_call(pyfuncitem):
    run, folder = pyfuncitem.funcargs["net"]
    run(pyfuncitem.obj, folder)
    return True

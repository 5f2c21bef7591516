"""Testing the app of supplier.py with pytest-asyncio: `pytest with_pytest.py`."""

import asyncio
from collections.abc import AsyncIterator

import pytest
import pytest_asyncio
from supplier import Quote, app

from moltzap_drivers import HarnessEndpoint
from moltzap_drivers.testing import LocalNetwork


@pytest_asyncio.fixture
async def buyer(moltzap: LocalNetwork) -> AsyncIterator[HarnessEndpoint]:
    async with moltzap.async_agents("buyer", "supplier") as (buyer, supplier):
        serving = asyncio.create_task(app.serve(supplier))
        yield buyer
    await serving  # it ends when its endpoint closes


@pytest.mark.asyncio
async def test_steel_has_a_price(buyer: HarnessEndpoint) -> None:
    result = await buyer.gather("agent:supplier", "Your price for steel?", Quote, deadline=10)
    assert result.answers(Quote) == {"agent:supplier": Quote(price=120)}

"""Asks and answers through an official Python SDK, in that SDK's own environment.

Its arguments are the mode, an address to ask, and a server's entry in a host's configuration.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

mode, group, server = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
FORM = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}


def transport():
    if "command" in server:
        return stdio_client(mcp.StdioServerParameters(**server))
    httpx = __import__("httpx" if mode == "v1" else "httpx2")
    client = httpx.AsyncClient(headers=server["headers"], timeout=60)
    return streamable_http_client(server["url"], http_client=client)


@asynccontextmanager
async def connected():
    if mode == "v1":
        async with transport() as streams, mcp.ClientSession(*streams[:2]) as session:
            yield session, (await session.initialize()).protocolVersion
    else:
        async with mcp.Client(transport(), mode=mode) as client:
            yield client, client.protocol_version


async def main():
    async with connected() as (client, version):

        async def use(name, **arguments):
            return (await client.call_tool(name, arguments)).model_dump(by_alias=True)

        report = {"version": version, "tools": [t.name for t in (await client.list_tools()).tools]}
        for op in ("gather", "all_gather"):
            collective = {"op": op, "deadline": 60, "requestedSchema": FORM}
            sent = await use("send_message", to=group, text="Which day?", collective=collective)
            id = sent["structuredContent"]["operationId"]
            ended = await use("read_result", operationId=id, waitSeconds=50)
            delivery = ended["structuredContent"]["delivery"]
            await use("acknowledge_delivery", deliveryToken=delivery["deliveryToken"])
            report[op] = delivery["item"]["outcomes"]
        report["refusal"] = await use("send_message", to="nobody", text="hello")
        report["inbox"] = (await use("read_inbox"))["structuredContent"]
    print(json.dumps(report))


asyncio.run(main())

"""An MCP host made with an agent framework, which converts the tools' schemas for its model.

Its arguments are the framework, the model's URL, and the server's entry from `--print-config`.
"""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

TASK = "Answer what is open, then ask bob."


async def with_pydantic_ai(url, tools, use):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="none"))
    given = [Tool.from_schema(use(t.name), t.name, t.description, t.input_schema) for t in tools]
    await Agent(model, tools=given).run(TASK)


async def with_langchain(url, tools, use):
    from langchain_core.tools import StructuredTool
    from langchain_openai import ChatOpenAI

    given = {
        t.name: StructuredTool(
            name=t.name,
            description=t.description,
            args_schema=t.input_schema,
            coroutine=use(t.name),
        )
        for t in tools
    }
    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="none")
    model, messages = model.bind_tools(list(given.values()), strict=True), [("user", TASK)]
    while (reply := await model.ainvoke(messages)).tool_calls:
        messages += [reply, *[await given[call["name"]].ainvoke(call) for call in reply.tool_calls]]


async def with_openai_agents(url, tools, use):
    import agents
    from openai import AsyncOpenAI

    def convert(tool):
        def invoke(context, arguments):
            return use(tool.name)(**json.loads(arguments))

        return agents.FunctionTool(
            tool.name, tool.description, tool.input_schema, invoke, strict_json_schema=True
        )

    agents.set_tracing_disabled(True)  # or it would report to OpenAI
    model = agents.OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(base_url=url, api_key="none"))
    await agents.Runner.run(agents.Agent("alice", model=model, tools=[*map(convert, tools)]), TASK)


async def main(framework, url, server):
    async with (
        stdio_client(StdioServerParameters(**json.loads(server))) as streams,
        ClientSession(*streams) as session,
    ):

        def use(name):
            async def call(**arguments):
                result = await session.call_tool(name, arguments)
                assert not result.is_error, result
                return json.dumps(result.structured_content)  # as the hosts that show only this

            return call

        await session.initialize()
        await globals()[f"with_{framework}"](url, (await session.list_tools()).tools, use)


asyncio.run(main(*sys.argv[1:]))

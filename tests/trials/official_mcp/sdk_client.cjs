// Asks and answers through an official TypeScript client. Its arguments are as for sdk_client.py.

const [mode, group, entry] = process.argv.slice(2);
const server = JSON.parse(entry);
const form = { type: "object", properties: { day: { type: "string" } }, required: ["day"] };

const sdk =
  mode === "v1"
    ? {
        ...require("@modelcontextprotocol/sdk/client/index.js"),
        ...require("@modelcontextprotocol/sdk/client/stdio.js"),
        ...require("@modelcontextprotocol/sdk/client/streamableHttp.js"),
      }
    : {
        ...require("@modelcontextprotocol/client"),
        ...require("@modelcontextprotocol/client/stdio"),
      };

async function main() {
  const options = mode === "auto" ? { versionNegotiation: { mode } } : {};
  const client = new sdk.Client({ name: "test", version: "1" }, options);
  const transport = server.command
    ? new sdk.StdioClientTransport(server)
    : new sdk.StreamableHTTPClientTransport(new URL(server.url), {
        requestInit: { headers: server.headers },
      });
  await client.connect(transport);
  const use = (name, args) => client.callTool({ name, arguments: args });

  const report = {
    version: client.getNegotiatedProtocolVersion?.() ?? transport.protocolVersion,
    tools: (await client.listTools()).tools.map((tool) => tool.name),
  };
  for (const op of ["gather", "all_gather"]) {
    const collective = { op, deadline: 60, requestedSchema: form };
    const sent = await use("send_message", { to: group, text: "Which day?", collective });
    const { operationId } = sent.structuredContent;
    const ended = await use("read_result", { operationId, waitSeconds: 50 });
    const { deliveryToken, item } = ended.structuredContent.delivery;
    await use("acknowledge_delivery", { deliveryToken });
    report[op] = item.outcomes;
  }
  report.refusal = await use("send_message", { to: "nobody", text: "hello" });
  report.inbox = (await use("read_inbox", {})).structuredContent;
  await client.close();
  console.log(JSON.stringify(report));
}

main();

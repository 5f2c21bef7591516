# Installs the official MCP clients and conformance scenarios, each apart from the project's own
# environment: the two Python SDKs cannot share one, and the scenarios need Node 22 or later.
mcp_peers="${MOLTZAP_TEST_MCP_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/moltzap/mcp-peers}"
mkdir -p "$mcp_peers"

for mcp_sdk in py1:1.30.0 py2:2.4.1; do
  python3 -m venv "$mcp_peers/${mcp_sdk%:*}"
  "$mcp_peers/${mcp_sdk%:*}/bin/pip" install -q "mcp==${mcp_sdk#*:}"
done

if [ ! -x "$mcp_peers/node/bin/node" ]; then
  if node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null; then
    mkdir -p "$mcp_peers/node/bin"
    ln -sf "$(command -v node)" "$mcp_peers/node/bin/node"
  else
    micromamba create -q -y -p "$mcp_peers/node" -c conda-forge 'nodejs>=22' >/dev/null
  fi
fi
PATH="$mcp_peers/node/bin:$PATH" npm install --prefix "$mcp_peers" --silent --no-audit --no-fund \
  @modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0 \
  @modelcontextprotocol/conformance@0.2.0-alpha.12

export MOLTZAP_TEST_MCP_PEERS="$mcp_peers"

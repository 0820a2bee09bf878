"""Make one tool call with the official MCP client, and print its structured result.

usage: call_tool.py PROTOCOL_VERSION TOOL ARGUMENTS_JSON SERVER_COMMAND...
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main() -> None:
    version, tool, arguments, command, *args = sys.argv[1:]
    server = StdioServerParameters(command=command, args=args, env=dict(os.environ))
    async with Client(server, mode="auto" if version >= "2026" else "legacy") as client:
        assert client.protocol_version == version, client.protocol_version
        assert tool in [listed.name for listed in (await client.list_tools()).tools]
        result = await client.call_tool(tool, json.loads(arguments))
    assert not result.is_error, result
    print(json.dumps(result.structured_content))


if __name__ == "__main__":
    asyncio.run(main())

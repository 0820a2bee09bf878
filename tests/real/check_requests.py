"""Validate request bodies against a provider's official SDK types.

usage: check_requests.py PROVIDER < bodies.json
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any

from pydantic import TypeAdapter

Json = dict[str, Any]

TYPED_DICTS = {
    "claude": "anthropic.types.message_create_params.MessageCreateParamsNonStreaming",
    "openai": "openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming",
    "groq": "groq.types.chat.completion_create_params.CompletionCreateParams",
    "openai-compatible": (
        "openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming"
    ),
}


def exhaust(value: object) -> None:
    """The SDKs' lists are validated only as they are read."""
    if isinstance(value, Mapping):
        exhaust(value.values())
    elif isinstance(value, Iterable) and not isinstance(value, str):
        for item in value:
            exhaust(item)


def check_gemini(body: Json) -> None:
    types = import_module("google.genai.types")
    models = {
        "contents": list[types.Content],  # type: ignore[name-defined]
        "tools": list[types.Tool],  # type: ignore[name-defined]
        "systemInstruction": types.Content,
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
    }
    for key, value in body.items():
        TypeAdapter(models[key]).validate_json(json.dumps(value), extra="forbid")


def check_ollama(body: Json) -> None:
    types = import_module("ollama._types")
    types.ChatRequest.model_validate(body)
    types.Options.model_validate(body["options"], extra="forbid")
    for message in body["messages"]:
        types.Message.model_validate(message | {"images": None}, extra="forbid")


def tools_of(body: Json) -> Iterator[Json]:
    for tool in body.get("tools", []):
        yield from tool.get("functionDeclarations", [tool.get("function", tool)])


def check_tool(tool: Json) -> None:
    """The rules that providers enforce and their types do not."""
    schema = tool.get("input_schema") or tool.get("parametersJsonSchema") or tool["parameters"]
    assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", tool["name"]), tool["name"]
    assert schema["type"] == "object" and "properties" in schema, tool["name"]
    assert not {"oneOf", "anyOf", "allOf", "$ref", "$schema"} & schema.keys(), tool["name"]


def main() -> None:
    provider, bodies = sys.argv[1], json.load(sys.stdin)
    for body in bodies:
        if provider == "gemini":
            check_gemini(body)
        elif provider == "ollama":
            check_ollama(body)
        else:
            module, _, name = TYPED_DICTS[provider].rpartition(".")
            adapter: TypeAdapter[Json] = TypeAdapter(getattr(import_module(module), name))
            exhaust(adapter.validate_python(body, extra="forbid"))
        for tool in tools_of(body):
            check_tool(tool)
    print(len(bodies), "valid")


if __name__ == "__main__":
    main()

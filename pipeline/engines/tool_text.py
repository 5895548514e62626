"""Put tools and their results in the prompt, for a chat template that has no place for them."""

import json
from contextlib import suppress
from typing import Any

from pipeline.engines.protocol import Request
from pipeline.media.messages import Message

TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")

_INSTRUCTIONS = """You can call these functions:
<tools>{tools}</tools>

If a function is needed, reply with the call and nothing else, in exactly this format:
<tool_call>[{{"name": "function_name", "arguments": {{"argument_name": "value"}}}}]</tool_call>
The user then gives you its result. When you know enough, answer in plain words."""
_GO_ON = "\nNow answer me in plain words with this result, unless you need a different call first."


def offered(request: Request) -> list[dict[str, Any]]:
    """Return the definitions of the tools that the reply may call."""
    sampling = request.sampling
    return [] if sampling.get("tool_choice") == "none" else sampling.get("tools") or []


def required_format(request: Request) -> dict[str, Any] | None:
    """Return the `response_format` that holds a reply to one call, if `tool_choice` demands one."""
    choice = request.sampling.get("tool_choice")
    functions = [tool["function"] for tool in offered(request)]
    if isinstance(choice, dict):
        functions = [f for f in functions if f["name"] == choice["function"]["name"]]
    elif choice != "required" or not functions:
        return None
    calls, definitions = [], dict[str, Any]()
    for function in functions:
        arguments = dict(function.get("parameters") or {"type": "object"})
        definitions |= arguments.pop("$defs", {})  # references start from the root
        fields = {"name": {"const": function["name"]}, "arguments": arguments}
        calls.append({"properties": fields, "required": [*fields], "additionalProperties": False})
    schema = {"anyOf": [{"type": "object", **call} for call in calls], "$defs": definitions}
    return {"type": "json_schema", "json_schema": {"name": "call", "schema": schema}}


def in_prompt(request: Request) -> Request:
    """Return the request with its tools, and the earlier calls and results, as plain turns."""
    messages: list[Message] = []
    names: dict[Any, str] = {}  # of the functions, by the ids of their calls
    after_result = False
    for message in request.messages:
        content = message.get("content") or ""
        if calls := message.get("tool_calls"):
            names |= {call.get("id"): call["function"]["name"] for call in calls}
            text = f"<tool_call>{_json([call_as_object(c)['function'] for c in calls])}</tool_call>"
            message = {"role": "assistant", "content": _joined(content, text)}
        elif message["role"] == "tool":
            name = names.get(message.get("tool_call_id"), "The function")
            content = _joined(f"{name} returned:", content)
        if message["role"] == "tool" or (after_result and message["role"] == "user"):
            earlier = messages.pop()["content"] if after_result else ""  # turns must alternate
            messages.append({"role": "user", "content": _joined(earlier, content)})
        else:
            messages.append(message)
        after_result = message["role"] == "tool"
    if after_result:  # without this, a small model makes the same call again
        messages[-1]["content"] = _joined(messages[-1]["content"], _GO_ON)
    if tools := offered(request):
        own = messages.pop(0)["content"] if messages[0]["role"] == "system" else ""
        text = _INSTRUCTIONS.format(tools=_json(tools))
        messages.insert(0, {"role": "system", "content": _joined(own, text)})
    sampling = {k: v for k, v in request.sampling.items() if k not in TOOL_FIELDS}
    if shape := required_format(request):
        sampling["response_format"] = shape
    return request._replace(messages=messages, sampling=sampling)


def call_as_object(call: dict[str, Any]) -> dict[str, Any]:
    """Return a call with its arguments as an object, as chat templates take them."""
    arguments: Any = call["function"].get("arguments") or {}
    with suppress(ValueError, TypeError):
        arguments = json.loads(arguments)
    return {**call, "function": {"name": call["function"]["name"], "arguments": arguments}}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _joined(*contents: Any) -> Any:
    """Join the contents of turns, each of which is text or a list of parts."""
    given = [content for content in contents if content]
    if all(isinstance(content, str) for content in given):
        return "\n".join(given)
    lists = ([{"type": "text", "text": c}] if isinstance(c, str) else c for c in given)
    return [part for parts in lists for part in parts]

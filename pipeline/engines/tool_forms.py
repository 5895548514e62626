"""The calls in one JSON value or one piece of code, however a model spelt them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from pipeline.records.row import Record

Schemas = dict[str, Record]  # the JSON Schema of each tool's arguments, by the tool's name

_NAME_KEYS = ("tool", "toolname", "action", "actionname", "actiontype", "function", "functionname")
_WEAK_NAME_KEYS = ("name", "type", "command", "intent")  # common in answers too
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input", "actioninput", "toolinput")
_HOLDER_KEYS = (*_NAME_KEYS, "actions", "toolcall", "toolcalls", "functioncall", "calls", "call")
_THOUGHT_KEYS = (
    *("thought", "thoughts", "thinking", "reasoning", "reason", "rationale", "explanation"),
    *("analysis", "observation", "plan", "memory", "note", "notes"),
)
_SYNONYMS = (
    ("bid", "id", "uid", "ref", "element", "elementid"),
    ("value", "text", "content", "message", "answer", "input"),
    ("options", "option", "value", "label"),
    ("query", "q", "searchquery"),
    ("url", "href", "link"),
    ("keycomb", "key", "keys"),
)
_CONSTANTS = {"true": True, "false": False, "null": None}


class Call(NamedTuple):
    """A model's call of a tool."""

    name: str
    arguments: Record
    unreadable: str | None = None  # the arguments as they were written, if they are no object


def calls_in(value: Any, tools: Schemas, *, is_action: bool = False) -> list[Call]:
    """Return the calls that a JSON value stands for: none, if it is anything else.

    `is_action` says that it stands under a key such as "action", where no answer would.
    """
    if isinstance(value, list):
        found = [calls_in(item, tools, is_action=is_action) for item in value]
        return [call for calls in found for call in calls] if all(found) else []
    if isinstance(value, str):
        return calls_in_code(value, tools)
    if not isinstance(value, dict):
        return []
    given = {key: item for key, item in value.items() if item is not None}
    keys = {_plain(key): key for key in given}
    for key in (keys[each] for each in (*_NAME_KEYS, *_WEAK_NAME_KEYS) if each in keys):
        if call := _named(key, given, tools):
            return [call]
    for held in (given[keys[each]] for each in _HOLDER_KEYS if each in keys):
        if calls := calls_in(held, tools, is_action=True):
            return calls
        if isinstance(held, dict) and [type(item) for item in held.values()] == [dict]:
            return [make_call(*next(iter(held.items())), tools)]  # of a tool that does not exist
    # {"click": {...}}. Beside another call, null stands for a tool that is not used.
    pairs = _without_thought(given, tools) or _without_thought(value, tools)
    calls = [make_call(name, item, tools) for name, item in pairs.items()]
    if not all(call.name in tools for call in calls):
        return []
    # {"price": 3} is an answer, even if there is a tool of that name.
    fit = all(c.arguments.keys() <= tools[c.name].get("properties", {}).keys() for c in calls)
    return calls if is_action or (fit and all(type(v) is dict for v in pairs.values())) else []


def _named(key: str, given: Record, tools: Schemas) -> Call | None:
    """Read {"action": "click", "args": {...}}, or the arguments beside the name."""
    if not isinstance(given[key], str) or not re.fullmatch(r"[\w.-]+", given[key].strip()):
        return None
    name, is_weak = _spelt(given[key].strip(), tools), _plain(key) in _WEAK_NAME_KEYS
    own = tools.get(name, {}).get("properties", {})
    rest = {k: v for k, v in given.items() if k != key}
    for holder in (k for k in rest if _plain(k) in _ARGUMENT_KEYS):
        held = rest[holder]
        beside = {k: v for k, v in rest.items() if k in own and k != holder and not _is_thought(k)}
        if isinstance(held, dict) or not (holder in own or beside):
            held = beside | held if isinstance(held, dict) else held
            return make_call(name, held, tools) if name in tools or not is_weak else None
    if name not in tools:
        return None
    if list(_without_thought(rest, tools)) == [name] and isinstance(rest[name], dict):
        return make_call(name, rest[name], tools)
    call = make_call(name, _without_thought(rest, own), tools)
    fits = call.arguments.keys() <= own.keys() and (call.arguments or not own)
    return call if fits or not is_weak else None


def thought_in(value: Any) -> str:
    """Return what a JSON value says beside its calls."""
    items = [item for item in (value if isinstance(value, list) else [value]) if type(item) is dict]
    return " ".join(
        v for item in items for k, v in item.items() if _is_thought(k) and type(v) is str
    )


def calls_in_code(code: str, tools: Schemas) -> list[Call]:
    """Return the calls in Python code that holds nothing but calls with literal arguments."""
    try:
        nodes = [line.value if isinstance(line, ast.Expr) else line for line in _parsed(code).body]
        if len(nodes) == 1 and isinstance(nodes[0], ast.List | ast.Tuple):
            nodes = list(nodes[0].elts)
        calls = [_code_call(node, tools) for node in nodes]
    except (ValueError, TypeError):
        return []
    return calls if any(call.name in tools for call in calls) else []


def _code_call(node: ast.AST, tools: Schemas) -> Call:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name | ast.Attribute):
        raise ValueError
    name, values = _spelt(ast.unparse(node.func), tools), list(map(_literal, node.args))
    named = {str(keyword.arg): _literal(keyword.value) for keyword in node.keywords}
    own = list(tools.get(name, {}).get("properties", {}))
    if len(values) == 1 and isinstance(values[0], dict) and values[0].keys() <= set(own):
        values, named = [], values[0] | named
    if len(values) > len(own) or named.keys() & own[: len(values)]:
        return Call(name, {}, f"(too many) {ast.unparse(node)}")
    return make_call(name, dict(zip(own, values, strict=False)) | named, tools)


def json_value(text: str) -> Any:
    """Parse JSON, or Python's way of writing it. Raises ValueError."""
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        match _parsed(text).body:
            case [ast.Expr(value=node)]:
                return _literal(node)
        raise ValueError from None


def _parsed(code: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as \d
            return ast.parse("\n".join(_unindented(code)))
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError from None


def _unindented(code: str) -> list[str]:
    lines = code.strip("\n").split("\n")
    indent = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
    return [line.removeprefix(indent) for line in lines]


def _literal(node: ast.expr) -> Any:
    """Nothing is evaluated but literals."""

    class JsonNames(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            return ast.Constant(_CONSTANTS[name.id]) if name.id in _CONSTANTS else name

    try:
        return json.loads(json.dumps(ast.literal_eval(JsonNames().visit(node))))
    except (TypeError, RecursionError):
        raise ValueError from None


def make_call(name: str, given: Any, tools: Schemas) -> Call:
    """Return a call with the tool's own spellings. `given` is its arguments, in any form."""
    name = _spelt(name, tools)
    schema = tools.get(name, {})
    own = list(schema.get("properties", {}))
    if isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            given = json_value(given)
        except ValueError:
            return Call(name, {}, given)
    if given in (None, "", []) or (given is True and not own):
        given = {}
    if not isinstance(given, dict):
        is_list = isinstance(given, list) and own and "array" not in _types(schema, own[0])
        values = given if is_list else [given]
        if len(values) > len(own):
            return Call(name, {}, json.dumps(given, ensure_ascii=False))
        given = dict(zip(own, values, strict=False))
    return Call(name, fit_arguments(given, schema))


def fit_arguments(given: Record, schema: Record) -> Record:
    """Respell the keys, leave out the nulls of unused fields, and quote a number that is text."""
    own, fitted = schema.get("properties", {}), dict[str, Any]()
    for key, value in given.items():
        kinds = _types(schema, key)
        if value is None and own and (key not in own or (kinds and "null" not in kinds)):
            continue
        if key not in own and schema.get("additionalProperties", False) is False:
            free = [name for name in own if given.get(name) is None and name not in fitted]
            alike = {word for words in _SYNONYMS if _plain(key) in words for word in words}
            same = [name for name in free if _plain(name) == _plain(key)]
            same = same or [name for name in free if _plain(name) in alike]
            key = same[0] if len(same) == 1 else key
        is_text = type(value) is int and _types(schema, key) - {"null", "array"} == {"string"}
        fitted[key] = str(value) if is_text else value
    return fitted


def unquoted(arguments: Record, schema: Record) -> Record:
    """Parse each text that stands for another value, as "7" for a number."""
    parsed = dict(arguments)
    for key, text in arguments.items():
        if isinstance(text, str) and "string" not in _types(schema, key):
            with suppress(ValueError):
                parsed[key] = json_value(text)
    return parsed


def _types(schema: Record, key: str) -> set[str]:
    """An argument that has no type, or only a list of values, is taken to be text or null."""
    own = schema.get("properties", {}).get(key)
    if not isinstance(own, dict):
        return {"string", "null", "any"}
    kinds = set[str]()
    for option in own.get("anyOf") or own.get("oneOf") or [own]:
        kind = option.get("type", ["string", "null", "any"]) if isinstance(option, dict) else []
        kinds.update([kind] if isinstance(kind, str) else kind)
    return kinds


def _spelt(name: str, tools: Schemas) -> str:
    """Return the tool that is meant by `goBack` or `functions.go_back`, or else the name itself."""
    wanted = _plain(re.sub(r"^(functions|tools|default_api)\.", "", name))
    same = [] if name in tools else [tool for tool in tools if _plain(tool) == wanted]
    return same[0] if len(same) == 1 else name


def _plain(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def _is_thought(key: str) -> bool:
    return _plain(key) in _THOUGHT_KEYS


def _without_thought(value: Record, names: Record) -> Record:
    """A tool or an argument among `names` may itself be called "plan" or "reason"."""
    return {key: item for key, item in value.items() if key in names or not _is_thought(key)}

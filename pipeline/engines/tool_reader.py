"""Read the tool calls out of a reply. Every agent, and every engine that parses calls, uses this.

A call counts if it stands by itself: in a tag, a code fence or a line of its own. Inside a
sentence it may be only a mention, so it counts only if it is the one call and is plainly meant.
A call that the reply recalls, plans for later, takes back or writes a second time is not made.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from pipeline.engines.protocol import Request
from pipeline.engines.tool_forms import (
    Call,
    Schemas,
    calls_in,
    calls_in_code,
    json_value,
    make_call,
    thought_in,
    unquoted,
)
from pipeline.engines.tool_text import offered
from pipeline.records.chat.tools import arguments_of
from pipeline.records.quoting import is_quoted
from pipeline.records.reply import Choice, Reply, tool_call
from pipeline.records.row import Record

_OPENING = re.compile(r"<tool_call>\s*(?=[\[{]|<function=|[\w.]+\()")
_CLOSING = re.compile(r"\s*</tool_call>")
_XML_CALL = re.compile(r"<function=([^>\n]+)>(.*?)</function>", re.S)
_XML_ARGUMENT = re.compile(
    r"""<parameter(?:=| name=["'])([^"'>\n]++)[^>\n]*>\n?"""
    r"((?:(?!<parameter[= ]).)*?)\n?</parameter>",
    re.S,
)
_START = re.compile(
    r"```(?:(?P<long>[\w+-]*[ \t]*\n)|json)?(?P<fenced>.*?)(?:```(?(long)[ \t]*$)|\Z)"
    r"|^Action:[ \t]*(?P<react>[\w.-]+)\s*\nAction Input:[ \t]*"
    r'|^[ \t]*<invoke name="(?P<invoked>[\w.-]+)">(?P<parameters>.*?)(?P<shut></invoke>|\Z)'
    r"|(?<![\w.])[A-Za-z_][\w.]{0,80}\(|[\[{]",
    re.S | re.M,
)
_TOKEN = re.compile(r"""\"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\\n])*+'|[][(){}]""", re.S)
_LABEL = re.compile(
    r"(^\W*(\d+[.)])?|\W*<\w+>|\[TOOL_CALLS\]|\W*\b(actions?|call|code|tool|next|step \d+)\W*:)"
    r"[\s`*]*$",
    re.I,
)
_LINE_END = re.compile(r"[ \t`*.;,]*(</\w+>|#.*)?\s*")
_EXAMPLE = re.compile(
    r"\b(for instance|examples?|e\.g|such as|like (this|so)|might|you can|option \w|could(?! not)"
    r"|would(?! like)|alternatively|instead of|rather than|(?<!is )called|tried|ran|used|made"
    r"|says?|said"
    r"|(not|never|\w+n['’]t) (call|run|use|do|write))\b",
    re.I,
)
_PAST = re.compile(
    r"\b((previous|prior|earlier) (action|step|call)s?( \w+)?|(done|actions|steps) so far)\W*$",
    re.I,
)
_ASIDE = re.compile(
    r"\W*((my |the |here is (my|the) )?(plan|history)|last (action|step|call))( is| was)?\W*", re.I
)
_LATER = re.compile(r"\b(after that|afterwards|later|next (step|turn))\b.*\bwill\b.*:$", re.I)
_TAKEN_BACK = re.compile(
    r"(^|[.!?]\s)\W*(wait|actually|no|oops|sorry|correction)[,.!:—](?!.*\b(also|too|then)\b)"
    r"|\b(second thought|scratch that|my mistake"
    r"|(that|this)(['’]s| is| was) (wrong|incorrect))",
    re.I | re.M,
)
_MUSING = re.compile(r"<(think|thinking|thought|reasoning|plan|memory)>.{0,9999}?</\1>", re.S)
_DOUBT = re.compile(r"\b(either|or|not|never|\w+n['’]t|if|after|earlier|already|was|were)\b", re.I)
_PLAN = r"\b(?:I['’]ll|I will|I need to|let me|let['’]s|going to)\b"
_CLAUSE = re.compile(rf"[.!?;]\s+|\n|\b(?:so|but|now|then)\b(?!:)|(?={_PLAN})", re.I)
_INTENT = re.compile(rf"{_PLAN}|:\s*`?$", re.I)
_MARKUP = re.compile(
    r"</?(actions?|function_calls|thought|think(ing)?)>|^\W*(thought|actions?)\W*:[ *]*",
    re.I | re.M,
)
_MOST_TRIES = 500  # each reads to the end of the reply at worst


class Reading(NamedTuple):
    """A reply's calls, and what it says beside them."""

    thought: str
    calls: list[Call]


class _Found(NamedTuple):
    start: int
    end: int
    calls: list[Call]
    thought: str = ""
    is_block: bool = False


class _Group(NamedTuple):
    """Calls that stand by themselves, written alike and with no words between them."""

    intro: str  # the text since the call before
    form: tuple[bool, bool, str]  # in a fence, as JSON, after this label
    found: list[_Found]


def read_calls(choice: Choice, definitions: list[Record]) -> Reading:
    """Return the calls of these tools that a reply makes. Without any, `thought` is its answer."""
    functions = [tool["function"] for tool in definitions]
    tools = {function["name"]: function.get("parameters") or {} for function in functions}
    answer = choice.answer
    if choice.tool_calls:
        return Reading(answer, [_native(call, tools) for call in choice.tool_calls])
    text, calls = _tagged(answer, tools, choice.truncated)
    if text != answer:
        return Reading(text.strip(), calls)
    found = [] if choice.truncated else _meant(answer, list(_candidates(answer, tools)))
    if all(each.calls[0].unreadable and answer[each.end - 1] == ")" for each in found):
        return Reading(answer, [])
    edges = [0, *(edge for each in found for edge in (each.start, each.end)), len(answer)]
    prose = (_MARKUP.sub("", answer[a:b]) for a, b in zip(edges[::2], edges[1::2], strict=True))
    said = [*(text.strip(" \n`") for text in prose), *(each.thought for each in found)]
    thought = "\n".join(text for text in said if re.search(r"[^\W\d]", text))
    return Reading(thought, [call for each in found for call in each.calls])


def as_native(choice: Choice, reading: Reading) -> Choice:
    """Return the reply as a server that parsed its calls would have given it."""
    if not reading.calls and reading.thought == choice.answer:
        return choice
    made = [
        tool_call(call.name, call.unreadable or call.arguments, number)
        for number, call in enumerate(reading.calls)
    ]
    if choice.tool_calls:  # their ids stay, and whatever else the service wants back
        pairs = zip(choice.tool_calls, made, strict=False)
        made = [
            own if _is_same(own, new) else own | {"function": new["function"]} for own, new in pairs
        ]
    finish = "tool_calls" if made and not choice.truncated else choice.finish_reason
    reasoning = choice.answer_and_thinking()[1]
    return Choice(reading.thought, reasoning, finish, choice.logprobs, made or None)


def with_calls(reply: Reply, request: Request) -> Reply:
    """Return the reply with the calls in its text moved to `tool_calls`."""
    if not (tools := offered(request)):
        return reply
    most = 1 if request.sampling.get("parallel_tool_calls") is False else None
    choices = []
    for choice in reply.choices:
        thought, calls = read_calls(choice, tools)
        choices.append(as_native(choice, Reading(thought, calls[:most])))
    return reply._replace(choices=choices)


def json_pieces(text: str) -> list[str]:
    """Return each stretch of the text that may be a JSON object or list, as in prose."""
    pieces, at = [], 0
    for opening in islice(re.finditer(r"[\[{]", text), _MOST_TRIES):
        if opening.start() >= at and (end := _closed_at(text, opening.start())):
            pieces.append(text[opening.start() : (at := end)])
    return pieces


def _native(call: Record, tools: Schemas) -> Call:
    try:
        return make_call(call["function"]["name"], arguments_of(call), tools)
    except ValueError:
        return Call(call["function"]["name"], {}, call["function"]["arguments"])


def _is_same(own: Record, new: Record) -> bool:
    return _native(own, {}) == _native(new, {})


def _tagged(answer: str, tools: Schemas, cut: bool) -> tuple[str, list[Call]]:
    """Return the text outside <tool_call> tags, and the calls inside them."""
    text, calls, at = "", list[Call](), 0
    for opening in _OPENING.finditer(answer):
        if opening.start() < at or is_quoted(answer, *opening.span()):
            continue
        start = opening.end()
        if xml := _XML_CALL.match(answer, start):
            found, end = [_xml_call(xml[1], xml[2], tools)], xml.end()
        else:
            end = _closed_at(answer, start) or start
            found = _read(answer[start:end], tools, is_call=True)[0]
        closing = _CLOSING.search(answer, end)
        if not found and answer[start:end] != "[]":
            if cut and not closing:
                break
            # A broken call is still a call, so that it is asked for again and not taken as text.
            end = closing.start() if closing else len(answer)
            name = re.search(r"""(?:name["']\s*:\s*["']|function=)([^"'>]+)""", answer[start:end])
            found = [Call(name[1] if name else "", {}, f"(unreadable) {answer[start:end]}")]
        text += answer[at : opening.start()]
        calls += found
        at = closing.end() if closing and closing.start() == end else end
    return text + answer[at:], calls


def _xml_call(name: str, parameters: str, tools: Schemas) -> Call:
    if _XML_ARGUMENT.sub("", parameters).strip():  # or it would run without that argument
        return Call(name, {}, parameters)
    arguments = unquoted(dict(_XML_ARGUMENT.findall(parameters)), tools.get(name, {}))
    return make_call(name, arguments, tools)


def _candidates(text: str, tools: Schemas) -> Iterator[_Found]:
    """Yield each stretch of the text that is a call, or several."""
    at = 0
    for _ in range(_MOST_TRIES):
        if not (match := _START.search(text, at)):
            return
        start, at = match.span()
        if (fenced := match["fenced"]) is not None:
            if (found := _read(fenced, tools))[0] or (found := _json_lines(fenced, tools))[0]:
                yield _Found(start, at, *found, is_block=True)
        elif match["react"]:
            line = text[at:].partition("\n")[0]
            end = (_closed_at(text, at) if line.startswith("{") else None) or at + len(line)
            given, at = text[at:end].strip().strip('"'), end
            if (call := make_call(match["react"], given, tools)).name in tools:
                yield _Found(start, at, [call], is_block=True)
        elif match["invoked"]:
            call = _xml_call(match["invoked"], match["parameters"], tools)
            if match["shut"] and call.name in tools:
                yield _Found(start, at, [call], is_block=True)
        elif closed := _closed_at(text, start):
            at = end = closed  # what is inside an answer's JSON, or inside other code, is no call
            if (found := _read(text[start:end], tools))[0]:
                yield _Found(start, end, *found)
            elif match[0][:-1] in tools:  # so that the calls beside it are not run in silence
                yield _Found(start, end, [Call(match[0][:-1], {}, text[start:end])])


def _meant(text: str, candidates: list[_Found]) -> list[_Found]:
    """Return the candidates that the model makes, and not only talks about."""
    if candidates and (invented := text.find("\nObservation:", candidates[0].end)) > 0:
        candidates = [each for each in candidates if each.start < invented]
    musings = [found.span() for found in islice(_MUSING.finditer(text), _MOST_TRIES)]
    candidates = [c for c in candidates if not any(a < c.start < b for a, b in musings)]
    groups, inline = list[_Group](), list[_Found]()
    ends = [0, *(each.end for each in candidates)]
    starts = [*(each.start for each in candidates[1:]), len(text)]
    for each, since, until in zip(candidates, ends, starts, strict=False):
        lead, tail = text[since : each.start], text[each.end : until].partition("\n")[0]
        label = _LABEL.search(lead[-300:].rpartition("\n")[2])
        follows_inline = bool(inline) and inline[-1].end == since and "\n" not in lead
        if not (each.is_block or (label and _LINE_END.fullmatch(tail) and not follows_inline)):
            inline.append(each)
        elif not lead.endswith("<tool_call>"):  # a tag that was quoted
            named = re.sub(r"[^a-z<]", "", label[0].lower()) if label else ""
            form = each.is_block, text[each.start] in "[{", named
            if groups and groups[-1].form[:2] == form[:2] and not re.search(r"[^\W\d]", lead):
                groups[-1].found.append(each)
            else:
                intro = lead.rstrip(" \n`*-").removesuffix("1.").rstrip()
                groups.append(_Group(intro[-300:], form, [each]))
    if any(re.search(r"(^|\n)\W*(or|alternatively|option \w+)\W*$", g.intro, re.I) for g in groups):
        return []
    if (alone := _chosen(groups)) or len(inline) != 1:
        return alone
    start, end = inline[0][:2]
    lead = _clause(text[:start])
    if _EXAMPLE.search(lead) or _DOUBT.search(lead) or lead.endswith("<tool_call>"):
        return []
    is_bare_json = text[start] in "[{" and not is_quoted(text, start, end)
    is_question = text[end:].lstrip("` ").startswith("?")
    return inline if (is_bare_json or _INTENT.search(lead)) and not is_question else []


def _chosen(groups: list[_Group]) -> list[_Found]:
    """Return the calls to make, of those that stand by themselves."""
    groups = [group for group in groups if not _is_mention(group.intro)]
    groups = [group for group in groups if not _ASIDE.fullmatch(_clause(group.intro))] or groups
    kept = groups[:1]
    for group in groups[1:]:
        before, now = ([c for each in g.found for c in each.calls] for g in (kept[-1], group))
        if _LATER.search(group.intro):
            break
        is_restated = kept[-1].form != group.form and before[: len(now)] == now
        is_replaced = "instead" in group.intro.lower() and before[-1].name == now[0].name
        if is_restated or is_replaced or _TAKEN_BACK.search(group.intro):
            kept.pop()
        kept.append(group)
    return [each for group in kept for each in group.found]


def _is_mention(intro: str) -> bool:
    """Return whether these words bring in an example, or a call that was made before."""
    if not intro.endswith(":"):
        return False
    is_labelled = re.search(r"\baction\W*$", intro[-20:], re.I)
    return bool(_PAST.search(intro) or (not is_labelled and _EXAMPLE.search(_clause(intro))))


def _clause(lead: str) -> str:
    """Return the last clause of the text before a call."""
    return _CLAUSE.split(lead[-300:].replace("e.g.", "e.g"))[-1]


def _read(piece: str, tools: Schemas, *, is_call: bool = False) -> tuple[list[Call], str]:
    """Return the calls and the thought in JSON or code. With `is_call` any name is a tool's."""
    try:
        value: Any = json_value(piece)
    except ValueError:
        return calls_in_code(piece, tools), ""
    if is_call:
        items = value if isinstance(value, list) else [value]
        names = [item.get("name") for item in items if isinstance(item, dict)]
        tools = {name: {} for name in names if isinstance(name, str)} | tools
        if items and all(isinstance(item, dict) and item.keys() == {"name"} for item in items):
            value = [item | {"arguments": {}} for item in items]
    return calls_in(value, tools), thought_in(value)


def _json_lines(block: str, tools: Schemas) -> tuple[list[Call], str]:
    return _read(f"[{','.join(filter(str.strip, block.splitlines()))}]", tools)


def _closed_at(text: str, start: int) -> int | None:
    """Return where the first bracket from `start` is closed."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth <= 0:
            return token.end()
    return None

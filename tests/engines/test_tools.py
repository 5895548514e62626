"""Tool calls and thinking on the engines that Stepmill starts itself."""

import json

import pytest

from pipeline.engines import parsers, tool_reader, tool_text
from pipeline.engines.protocol import Request
from pipeline.records.reply import Choice, Reply

PARAMETERS = {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}}]
CALL = '{"name": "weather", "arguments": {"city": "7", "days": 7}}'
MADE = ("weather", '{"city": "7", "days": 7}')


def parse(text, finish="stop", **sampling):
    request = Request([], {"tools": TOOLS, **sampling})
    choice = tool_reader.with_calls(Reply([Choice(text, None, finish)]), request).choices[0]
    calls = choice.tool_calls or []
    assert len({call["id"] for call in calls}) == len(calls)
    return choice.answer, [tuple(call["function"].values()) for call in calls]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"<tool_call>\n{CALL}\n</tool_call>", ("", [MADE])),
        (f"Wait.<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}", ("Wait.", [MADE, MADE])),
        (f"<tool_call>[{CALL}, {CALL}]</tool_call>", ("", [MADE, MADE])),
        (CALL.replace("arguments", "parameters"), ("", [MADE])),
        (
            "<tool_call>\n<function=weather>\n<parameter=city>\n7\n</parameter>\n"
            "<parameter=days>\n7\n</parameter>\n</function>\n</tool_call>",
            ("", [MADE]),
        ),
        (f"<think>\n<tool_call>{CALL}</tool_call>?\n</think>Rain.", ("Rain.", [])),
        ("<tool_call>[]</tool_call>Rain.", ("Rain.", [])),
        (
            '<tool_call>{"name": "weather", "arguments": {"city": "</tool_call>"}}</tool_call>',
            ("", [("weather", '{"city": "</tool_call>"}')]),
        ),
        (
            '<tool_call>{"name": "weather", 7}</tool_call>',
            ("", [("weather", '(unreadable) {"name": "weather", 7}')]),
        ),
    ],
)
def test_calls_are_read_out_of_the_text(text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        f"Write `<tool_call>{CALL}</tool_call>` for that.",
        f"Like this:\n```\n<tool_call>{CALL}</tool_call>\n```",
        "The <tool_call> tag opens a call.",
        '{"name": "weather"}',
        '{"name": "Ada", "parameters": {}}',
    ],
)
def test_an_answer_that_only_looks_like_a_call_is_text(text):
    assert parse(text) == (text, [])


def test_a_cut_call_is_none_and_the_request_may_limit_calls():
    assert parse(f"<tool_call>{CALL[:30]}", "length")[1] == []
    assert parse(f"[{CALL}, {CALL}]", parallel_tool_calls=False)[1] == [MADE]
    assert parse(CALL, tool_choice="none") == (CALL, [])


def test_earlier_calls_and_results_reach_a_template_without_tools():
    call = {"id": "x", "function": dict(zip(("name", "arguments"), MADE, strict=True))}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "content": None, "tool_calls": [call, call]},
        {"role": "tool", "tool_call_id": "x", "content": "wet"},
        {"role": "tool", "tool_call_id": "x", "content": "cold"},
        {"role": "user", "content": "So?"},
    ]
    sent = tool_text.in_prompt(Request(messages, {"tools": TOOLS, "max_tokens": 1}))
    assert sent.sampling == {"max_tokens": 1}
    assert [m["role"] for m in sent.messages] == ["system", "user", "assistant", "user"]
    system, _, asked, results = (message["content"] for message in sent.messages)
    assert system.startswith("Be brief.\n") and json.dumps(TOOLS) in system
    assert parse(asked) == ("", [MADE, MADE])
    assert results == "weather returned:\nwet\nweather returned:\ncold\nSo?"


def template(reply_start, calls="<tool_call>"):
    return f"{{% if tools %}}{calls}{{% endif %}}{{{{ messages[0].content }}}}A:{reply_start}"


OFF_IF_TOLD = "{% if enable_thinking is false %}<think></think>{% endif %}"
ON_IF_TOLD = "<think>{% if not enable_thinking %}</think>{% endif %}"


@pytest.mark.parametrize(
    ("name", "chat_template", "expected"),
    [
        ("tuned qwen3", template(OFF_IF_TOLD), ("hermes", "qwen3")),
        ("tuned qwen3", template(""), ("hermes", None)),
        ("tuned qwen3", template("<think>\n"), ("hermes", "deepseek_r1")),
        (
            "x qwen3_5",
            template(ON_IF_TOLD, "<tool_call><parameter="),
            ("qwen3_coder", "deepseek_v3"),
        ),
        ("tuned llama", template("<think>", "[TOOL_CALLS]"), ("mistral", None)),
        ("SmolLM2 llama", "{{ messages }}", (None, None)),
        ("Qwen3-8B", None, ("hermes", "qwen3")),
        ("Qwen3-4B-Instruct-2507", None, ("hermes", None)),
        ("Qwen3-Coder-30B", None, ("qwen3_coder", None)),
        ("DeepSeek-R1-Distill-Llama-8B", None, ("hermes", "deepseek_r1")),
        ("Llama-3.1-8B-Instruct", None, ("llama3_json", None)),
        ("gpt-oss-20b", None, ("openai", "openai_gptoss")),
    ],
)
def test_vllms_parsers_follow_the_template_and_then_the_name(name, chat_template, expected):
    found = parsers.tool_parser(chat_template, name), parsers.reasoning_parser(chat_template, name)
    assert found == expected

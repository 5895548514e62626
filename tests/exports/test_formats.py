"""What `std.export` writes, through the command line."""

import json
import os

import datasets
import pytest

from tests.exports.dialogue import (
    BARE,
    BARE_CALLS,
    FORMS,
    OPENAI,
    RESULTS,
    TOOLS,
    call,
    export_task,
    exported,
    said,
    without_names,
)
from tests.support.project import ASK
from tests.support.server import completion

PAIR = {"prompt": "q", "response": "a"}


def reasons(project, step="out"):
    return [record["reason"] for record in project.read(f"{step}_dropped")]


def test_every_form_of_a_dialogue_gives_the_same_export(project):
    project.rows(*FORMS.values())
    export_task(
        project,
        {"chat": "chat"},
        {"chat": "chat", "format": "sharegpt", "file": "lf.jsonl"},
        {"chat": "chat", "arguments_as": "text", "file": "api.jsonl"},
    )
    project.run()
    for form, line, shared in zip(FORMS, project.read("train"), project.read("lf"), strict=True):
        assert without_names(line["messages"]) == exported(OPENAI), form
        assert line["tools"] == TOOLS, form
        assert json.loads(shared["tools"]) == [BARE]
        assert [(turn["from"], turn["value"]) for turn in shared["conversations"][2:4]] == [
            ("function_call", json.dumps(BARE_CALLS)),
            ("observation", json.dumps(RESULTS)),
        ]
    assert project.read("api")[0]["messages"][2]["tool_calls"] == OPENAI[2]["tool_calls"]
    info = json.loads((project.out / "dataset_info.json").read_text())
    assert (info["train"]["formatting"], info["lf"]["formatting"]) == ("openai", "sharegpt")
    assert info["lf"]["columns"] == {"messages": "conversations", "tools": "tools"}


def test_reasoning_and_text_before_a_call_survive_sharegpt(project):
    calls = [call(id="call00000", city="</tool_call>")]
    turn = {"role": "assistant", "content": "Wait.", "reasoning_content": "hm", "tool_calls": calls}
    project.rows({"chat": [*said("q"), turn]})
    export_task(project, {"chat": "chat", "format": "sharegpt", "reasoning": "think"})
    project.run()
    project.rows(*project.read("train"))
    export_task(project, {"chat": "conversations", "reasoning": "field"})
    project.run()
    assert project.read("train")[0]["messages"] == exported([*said("q"), turn])


def test_reasoning_is_written_as_asked_or_the_summary_says_that_it_is_not(project, server):
    server.script = lambda call: completion("4", reasoning_content="hm")
    exports = [
        {"prompt": "q", "file": f"{how}.jsonl", "reasoning": how}
        for how in ("think", "field", "omit")
    ]
    export_task(project, {"prompt": "q"}, *exports, steps=ASK)
    output = project.run()
    assert "the reasoning of 3 rows was left out of train.jsonl" in output
    assert output.count("left out") == 1
    assert [
        project.read(name)[0]["messages"][1] for name in ("train", "think", "field", "omit")
    ] == [
        {"role": "assistant", "content": "4"},
        {"role": "assistant", "content": "<think>hm</think>4"},
        {"role": "assistant", "content": "4", "reasoning_content": "hm"},
        {"role": "assistant", "content": "4"},
    ]


def test_an_empty_answer_and_a_broken_call_are_dropped(project):
    broken = {"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{oops"}]}
    chats = [
        said("q", " \n"),
        said("q", "", "q", "a"),
        said("q"),
        [*said("q"), broken],
        [*said("q"), {"role": "assistant", "tool_calls": [call()]}, *said("q", "a")],
        said("q", "a"),
    ]
    project.rows(*({"chat": chat} for chat in chats))
    export_task(project, {"chat": "chat"})
    project.run()
    assert project.read("train") == [{"messages": said("q", "a")}]
    assert reasons(project) == [
        "the answer is empty",
        "the answer is empty",
        "the conversation has no answer",
        'the arguments of the call of "f" are no JSON object',
        "a tool call has no result, though the conversation goes on",
    ]


def test_markers_are_text_in_a_row_without_media_and_drop_a_row_with_some(project):
    project.image("a.png")
    tags = "What do <image> and <video> tags do?"
    project.rows(
        {"q": tags, "a": "<audio> too"},
        {"q": tags, "a": "x", "image": "nginx:1.25"},
        {"q": tags, "a": "x", "image": "a.png"},
        {"q": "Which tag?", "a": "Use <image>", "image": "a.png"},
        {"q": "Left <image> or not?", "a": "x", "image": "a.png"},
        {"q": "<image>\nWho?", "a": "x", "image": "elsewhere.jpg"},
    )
    export_task(project, PAIR)
    project.run()
    assert project.read("train") == [
        {"messages": said(tags, "<audio> too")},
        {"messages": said(tags, "x")},
        {
            "messages": said("Left <image> or not?", "x"),
            "images": [os.path.realpath(project.path / "a.png")],
        },
        {
            "messages": said("<image>\nWho?", "x"),
            "images": [os.path.realpath(project.path / "elsewhere.jpg")],
        },
    ]
    assert ['"<video>"' in reasons(project)[0], '"<image>"' in reasons(project)[1]] == [True, True]


def test_a_column_named_image_is_text_unless_it_holds_a_medium(project):
    project.image("a.png")
    texts = [
        "nginx:1.25",
        "ghcr.io/a/b",
        "https://example.org/_/nginx",
        "a red\0sky",
        "",
        7,
        {"w": 3},
    ]
    project.rows(*({"image": value} for value in [*texts, "a.png"]))
    export_task(project, {"format": "columns"}, {"columns": ["image"], "file": "named.jsonl"})
    project.run()
    for name in ("train", "named"):
        found = [line["image"] for line in project.read(name)]
        assert found == [*texts, os.path.realpath(project.path / "a.png")]


def test_image_parts_take_the_images_column_in_their_places(project):
    paths = [os.path.realpath(project.path / name) for name in ("a.png", "b.png")]
    first = [{"type": "text", "text": "A: "}, {"type": "image"}]
    chat = said(first, "ok", [{"type": "image", "text": None}], "fine")
    project.rows({"chat": chat, "images": ["a.png", "b.png"]}, {"chat": chat, "images": ["a.png"]})
    export_task(project, {"chat": "chat"}, {"chat": "chat", "format": "prompt", "file": "rl.jsonl"})
    assert "places for 2 images, but the row has 1" in project.run(code=3)
    marked = said("A: <image>", "ok", "<image>", "fine")
    assert project.read("train") == [{"messages": marked, "images": paths}]
    parts = said(first, [{"type": "text", "text": "ok"}], [{"type": "image"}])
    assert project.read("rl") == [{"prompt": parts, "images": paths}]


def test_the_images_that_the_answering_step_saw_are_exported(project):
    project.image("a.png")
    project.rows({"q": "What?", "photo": "a.png"})
    export_task(project, {"prompt": "q"}, steps=ASK)
    project.run("ask.images=photo")
    assert project.read("train")[0]["images"] == [os.path.realpath(project.path / "a.png")]


@pytest.mark.parametrize(("crop", "warns"), [("crop.png", True), ("./whole.png", False)])
def test_an_export_warns_if_its_images_are_not_those_that_the_step_saw(project, crop, warns):
    project.image("whole.png"), project.image("crop.png", "blue")
    project.rows({"q": "a", "image": "whole.png", "crop": crop})
    export_task(project, {"prompt": "q"}, steps=ASK.replace("}\n", ", images: crop}"))
    assert ('but step "ask" saw others' in project.run()) == warns


def test_preference_pairs_from_texts_and_from_whole_chats(project):
    project.rows(
        {"q": "q", "good": "a", "bad": "b"},
        {"q": "ignored", "good": said("q", "x", "r", "a"), "bad": said("q", "x", "r", "b")},
        {"q": said("q"), "good": said("q", "a")[1:], "bad": said("q", "b")[1:]},
        {"q": "q", "good": "a", "bad": "a\n"},
        {"q": "q", "good": "a", "bad": ""},
    )
    export_task(
        project, {"format": "preference", "prompt": "q", "chosen": "good", "rejected": "bad"}
    )
    project.run()
    answers = {"chosen": said("", "a")[1:], "rejected": said("", "b")[1:]}
    prompts = [said("q"), said("q", "x", "r"), said("q")]
    assert project.read("train") == [{"prompt": prompt, **answers} for prompt in prompts]
    assert reasons(project) == [
        "the chosen and the rejected answer are equal",
        "the answer is empty",
    ]


def test_scored_samples_pair_the_best_with_the_worst(project, server):
    project.rows({"q": "a", "s": [0.5, 0, 1, None, -1]}, {"q": "b", "s": [1, 1, 1, 1, 0]})
    project.functions("""
        @per_row
        def score(row):
            row.history[row.step]["score"] = row.user_data["s"]
    """)
    server.script = lambda call: completion("middle", "worst", "best", "unscored", "")
    export_task(project, {"format": "preference", "prompt": "q"}, steps=ASK)
    project.run("ask.request_args={n: 5, temperature: 1}", "ask.pp_func=pp_func.my.score")
    pair = {"prompt": said("a"), "chosen": said("", "best")[1:], "rejected": said("", "worst")[1:]}
    assert project.read("train") == [pair]
    assert reasons(project) == ["all samples have the same score, so none is preferred"]


def test_prompts_for_reinforcement_learning_have_their_columns(project):
    project.rows({"q": "1 + 1?", "a": 2})
    export_task(
        project, {"format": "prompt", "prompt": "q", "system": "s", "columns": {"gold": "a"}}
    )
    project.run()
    prompt = [{"role": "system", "content": "s"}, *said("1 + 1?")]
    assert project.read("train") == [{"prompt": prompt, "gold": 2}]


def test_the_test_split_depends_on_the_input_row_alone(project):
    def sides(numbers):
        project.rows(*({"q": str(n), "parts": ["x", "y", "z"]} for n in numbers))
        project.run()
        return [
            {line["messages"][0]["content"] for line in project.read(n)} for n in ("train", "test")
        ]

    split = "cut: {model_id_or_path: null, pp_func: {pp_func.std.split: {field: parts, to: a}}}"
    export_task(project, PAIR | {"test_share": 0.25}, steps=split)
    train, test = sides([*range(200), *range(50)])
    assert not train & test
    assert 30 < len(test) < 70
    later = set(map(str, range(100, 200)))
    assert sides(range(199, 99, -1)) == [train & later, test & later]


def test_the_card_gives_models_and_counts_and_loads_the_folder(project):
    project.numbered(20)
    export_task(project, {"prompt": "q", "test_share": 0.3}, steps=ASK)
    for _ in range(2):
        project.run()
    card, sizes = (project.out / "README.md").read_text(), {}
    assert "| ask | m | 20 | 20 | 0 | 0 | 20 |" in card
    for split in ("train", "test"):
        sizes[split] = len(project.read(split))
        assert f"| {split}.jsonl | messages | {split} | {sizes[split]} |" in card
    assert (
        datasets.load_dataset(str(project.out), cache_dir=project.path / "cache").num_rows == sizes
    )
    assert not (project.out / "previous").exists()


def test_a_users_own_readme_stays(project):
    project.write("out/README.md", "mine")
    export_task(project, {"columns": ["q"]})
    for _ in range(2):
        project.run()
    assert (project.out / "README.md").read_text() == "mine"
    assert (
        "| train.jsonl | columns | train | 3 |" in (project.out / "README.dataset.md").read_text()
    )
    assert not (project.out / "dataset_info.json").exists()


def test_a_step_that_continued_a_conversation_is_exported_whole(project):
    project.rows({"q": "a", "chat": said("x", "y", "z")})
    steps = f"""{ASK}
more: {{model_id_or_path: m, messages: ask, prompt: "Why?"}}
own: {{model_id_or_path: m, messages: chat}}
never: {{model_id_or_path: m, prompt: x, when: false}}"""
    named = {"prompt": "q", "response": "more", "file": "more.jsonl"}
    export_task(project, {"prompt": "q"}, named, {"chat": "ask", "file": "a.jsonl"}, steps=steps)
    project.run()
    assert project.read("train") == [{"messages": said("x", "y", "z", "<z>")}]
    assert project.read("more") == [{"messages": said("a", "<a>", "Why?", "<Why?>")}]
    assert project.read("a") == [{"messages": said("a", "<a>")}]


@pytest.mark.parametrize(
    ("step", "warns"),
    [("messages: ask, prompt: Why", True), ("messages: chat", True), ('prompt: "{q}"', False)],
)
def test_a_later_task_warns_that_it_lacks_a_steps_conversation(project, step, warns):
    project.rows({"q": "a", "chat": json.dumps(said("x", "y", "z"))})
    project.task(f"{ASK}more: {{model_id_or_path: m, {step}}}")
    project.run()
    project.rows(*project.read("more_post"))
    export_task(project, {"prompt": "q"})
    assert ('step "more" of an earlier task may have continued' in project.run()) == warns


def test_a_field_with_the_answer_is_exported_without_the_calls_before_it(project, server):
    project.functions("def weather(city: str):\n    return 'Rain'\n")
    calls = [call(city="Oslo")]
    calls[0]["function"]["name"] = "weather"
    server.script = lambda c: completion(None, tool_calls=calls) if c.prompt == "q" else "Wet."
    project.rows("q")
    step = ASK.replace("}\n", ", to: a, tools: [pp_func.my.weather]}")
    export_task(project, PAIR, steps=step)
    project.run()
    assert len(server.calls) == 2
    assert project.read("train") == [{"messages": said("q", "Wet.")}]


@pytest.mark.parametrize(("reply", "warns"), [("'clean'", True), ("row.response", False)])
def test_an_export_warns_if_a_function_changed_the_reply_but_not_the_chat(project, reply, warns):
    project.functions(f"@per_row\ndef clean(row):\n    row.response = {reply}\n")
    keys = ", messages: chat, append_as: assistant, pp_func: pp_func.my.clean}"
    export_task(project, {}, steps=ASK.replace("}\n", keys))
    assert ('a function has changed the reply of step "ask"' in project.run()) == warns


def test_a_reply_of_only_tool_calls_is_in_the_history_and_the_export(project, server):
    calls = [call(city="Oslo")]
    server.script = lambda _: completion(None, finish="tool_calls", tool_calls=calls)
    project.rows("q")
    export_task(
        project, {"prompt": "q"}, PAIR | {"file": "a.jsonl"}, steps=ASK.replace("}\n", ", to: a}")
    )
    project.run(f"ask.request_args.extra_body.tools={json.dumps(TOOLS)}")
    assert project.read("ask_post")[0]["history"]["ask"]["tool_calls"] == calls
    answer = {"role": "assistant", "content": None, "tool_calls": calls}
    for name in ("train", "a"):
        assert project.read(name)[0]["messages"] == exported([*said("q"), answer])


@pytest.mark.parametrize(
    ("step", "export", "warns"),
    [
        ('judge: {prompt: "Good? {ask}"', {}, True),
        ('b: {prompt: "{ask}", pp_func: {pp_func.std.keep: {min_score: 4}}', {}, True),
        ('b: {prompt: "{q} {ask}", schema: {type: boolean}', {"format": "sharegpt"}, True),
        ('judge: {prompt: "Good? {ask}"', {"response": "ask"}, False),
        ('judge: {prompt: "Good? {ask}"', {"format": "prompt"}, False),
        ('generate: {prompt: "Improve: {ask}"', {}, False),
    ],
)
def test_check_warns_if_a_judges_reply_would_be_the_answer(project, step, export, warns):
    export_task(project, {"prompt": "q"} | export, steps=f"{ASK}{step}, model_id_or_path: m}}")
    output = project.cli("check", "task.yaml")
    assert ("looks like a judge. Name the answer, as in response: ask" in output) == warns


@pytest.mark.parametrize(
    ("export", "warns"),
    [({"prompt": "q"}, True), ({"prompt": "q", "format": "messages"}, False), ({}, False)],
)
def test_check_warns_if_columns_leave_out_the_conversation(project, export, warns):
    export_task(project, {"columns": ["q"]} | export, steps=ASK)
    assert ("only its columns, so prompt is not used" in project.cli("check", "task.yaml")) == warns


@pytest.mark.parametrize(
    ("steps", "warning"),
    [
        (
            ['judge: {prompt: "Good? {ask}"', 'fix: {when: judge == "no", prompt: "{ask}"'],
            '"judge" as the answer for rows that skip "fix", but that step looks like a judge',
        ),
        (
            ['new: {prompt: "{ask}", to: q', 'b: {when: len(q) > 3, prompt: "{q}"'],
            '"new" as the answer for rows that skip "b", but that is their question',
        ),
        (['new: {prompt: "{ask}", to: q'], '"new" as the answer, but that is the question'),
        (
            [
                'judge: {prompt: "Good? {ask}"',
                'b: {when: judge == "no", prompt: "{q}", to: text',
                'c: {when: judge != "no", prompt: "{q}", to: text',
            ],
            None,
        ),
    ],
)
def test_check_warns_of_the_latest_reply_of_rows_that_skip_a_step(project, steps, warning):
    lines = "".join(f"{step}, model_id_or_path: m}}\n" for step in steps)
    export_task(project, {"prompt": "q"}, steps=ASK + lines)
    output = project.cli("check", "task.yaml")
    assert warning in output if warning else "as the answer" not in output


def test_check_finds_a_wrong_name_in_an_export_and_after_it(project):
    after = "\nlast: {model_id_or_path: m, prompt: '{nothing}'}"
    export_task(project, {"columns": {"a": "qq"}, "images": "foto", "system": "Be {q}"})
    project.write("task.yaml", (project.path / "task.yaml").read_text() + after)
    output = project.cli("check", "task.yaml", code=2)
    assert all(name in output for name in ('"qq"', '"foto"', "{nothing}", "text {q}, which is not"))


def test_merged_shards_have_the_same_splits_and_card_as_one_run(project):
    project.numbered(30)
    export_task(project, {"prompt": "q", "test_share": 0.3}, steps=ASK)
    project.run("--save_dir", "whole")
    for number in range(2):
        project.finish(project.start("--shard", f"{number}/2"))
    project.cli("merge", "out")
    for name in ("train.jsonl", "test.jsonl", "README.md", "dataset_info.json"):
        assert (project.out / name).read_text() == (project.path / "whole" / name).read_text()
    assert project.report()["exports"]["test.jsonl"]["rows"] == len(project.read("test"))


def test_a_prompt_ends_before_its_answer_and_an_empty_one_is_dropped(project):
    chat = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because."}]
    project.rows({"chat": chat, "q": "Why?", "a": "So."}, {"chat": chat, "q": " ", "a": "So."})
    export_task(project, PAIR, {"format": "prompt", "prompt": "chat", "file": "rl.jsonl"})
    project.run()
    assert project.read("rl") == [{"prompt": chat[:1]}]
    assert reasons(project) == ["the prompt is empty"]


def test_a_stored_answer_from_a_conversation_gets_a_warning(project):
    project.rows({"instruction": "First?"})
    project.task("""
        one: {model_id_or_path: m, prompt: "{instruction}"}
        two:
          model_id_or_path: m
          messages: one
          prompt: Second?
          to: last
          pp_func: {pp_func.std.export: {response: last}}
        """)
    assert "name two in its place" in project.run()

import pytest

from pipeline import Row
from pipeline.errors import RowError
from pipeline.task.template import Template


def make_row():
    data = {
        "q": "x",
        "first name": "Ada",
        "n": 2.5,
        "chat": [{"text": "hi"}],
        "both": "field",
        "no": None,
    }
    row = Row(
        data, {"both": {"response": "reply"}, "step": {"response": ["s0", "s1"], "reasoning": "hm"}}
    )
    row.query_items = ["one", "two"]
    return row


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{} and {}", "one and two"),
        ("{1} {1}", "two two"),
        ("{{q}} {q} {first name}", "{q} x Ada"),
        ("{n:.2f} {q!r}", "2.50 'x'"),
        ("{both} {user_data.both} {history.both}", "field field reply"),
        ("{chat[0][text]} {chat.0.text}", "hi hi"),
        ("{chat:json} {chat}", """[{"text": "hi"}] [{'text': 'hi'}]"""),
        ("{step[1]} {step.reasoning}", "s1 hm"),
        ("${price} ${oc.env:HOME} ${} {}", "${price} ${oc.env:HOME} $one two"),
    ],
)
def test_a_template_renders(template, expected):
    assert Template(template).render(make_row()) == expected


@pytest.mark.parametrize(
    "template", ["{}", "{} {} {}", "{absent}", "{no}", "{q.__class__}", "{q:d}"]
)
def test_a_template_that_does_not_fit_fails_the_row(template):
    with pytest.raises(RowError):
        Template(template).render(make_row())


def test_values_reach_the_model_as_typed(project, server):
    values = ["{x}", "{}", "${HOME}", r"\boxed{1}", "{{", "%s", "naïve 漢字"]
    project.rows(*values)
    project.task("""
        ask: {model_id_or_path: m, prompt: "{q}", pp_func: pp_func.template_pp.get_response}
        again: {model_id_or_path: m, prompt: "{}"}
    """)
    project.run()
    assert server.prompts == sorted(values + [f"<{value}>" for value in values])


def test_prompt_functions_and_system_prompts(project, server):
    project.write(
        "prompt_func/my.py",
        """
        def shout(text): return text.upper()
        def persona(): return "Be {brief}."
        """,
    )
    project.rows({"instruction": "hi"}, {"instruction": 5})
    project.task("""
        pre: {pp_func: pp_func.template_pp.get_instruction}
        ask: {model_id_or_path: m, prompt: prompt_func.my.shout, sys_prompt: prompt_func.my.persona}
    """)
    project.run(code=3)
    assert [call.body["messages"] for call in server.calls] == [
        [{"role": "system", "content": "Be {brief}."}, {"role": "user", "content": "HI"}]
    ]
    assert project.read("ask_post")[0]["history"]["ask"]["prompt_raw"] == "prompt_func.my.shout"
    assert "no attribute 'upper' (my.py:2)" in project.read("ask_failed")[0]["error"]


def test_a_list_of_prompts_is_picked_by_the_row_wherever_it_stands(project, server):
    project.task('ask: {model_id_or_path: m, prompt: ["A{q}", "B{q}"]}')
    project.numbered(20)
    project.run()
    assert {prompt[0] for prompt in server.take_prompts()} == {"A", "B"}
    project.rows(*map(str, reversed(range(20))))
    project.run()
    assert not server.calls


def test_a_field_that_some_rows_lack_is_announced_and_fails_them(project, server):
    project.rows("a", {"other": 1})
    assert "names {q}, which 1 of 2 rows lack" in project.run(code=3)
    assert server.prompts == ["a"]


def test_media_that_no_step_sends_are_announced(project):
    warning = """does not send the rows' "image", and no other step does"""
    project.image("a.png")
    project.rows({"q": "a", "Image": "a.png", "videos": [], "audio": "on"})
    output = project.run()
    assert warning in output and output.count("does not send") == 1
    assert warning not in project.run("ask.images=image")
    assert warning not in project.run("ask.prompt='The file is {image}'")
    project.rows({"q": "a", "image": "python:3.12"})
    assert warning not in project.run()


def test_the_remedy_for_rows_without_an_image_drops_them(project):
    project.image("a.png")
    project.rows({"q": "a", "image": "a.png"}, {"q": "b", "image": ""}, "c")
    ask = 'ask: {model_id_or_path: m, prompt: "{q}", images: image}'
    project.task(ask)
    remedy = project.run().partition("add an earlier step with ")[2].splitlines()[0]
    project.task(f"first: {{pp_func: {{{remedy}}}}}\n{ask}")
    project.run()
    assert project.column("first_dropped") == ["b", "c"]

import pytest

from pipeline.agents.search.build import build_index
from pipeline.task.load import shipped_tasks
from tests.agents.navigation.agents.support import MAZE, build_site
from tests.support.project import ASK, REPO


def check(project, *args, code=0):
    output = project.cli("check", "task.yaml", *args, code=code)
    assert not project.out.exists()
    return output


def test_a_good_task_gets_its_plan_and_nothing_is_sent_or_fetched(project, server):
    project.image("a.png")
    project.rows({"q": "a", "i": "a.png"}, {"q": "b", "i": f"{server.root}/b.png"})
    project.env["HF_ENDPOINT"] = server.root
    project.task("""
        a: {model_id_or_path: org/one, prompt: "{q}", images: i}
        b: {model_id_or_path: org/two, prompt: "{a}", schema: {type: object}}
        c: {model_id_or_path: org/one, prompt: "{b}"}
        d: {model_id_or_path: served, prompt: "{c}"}
    """)
    output = check(project, "--endpoint", f"served={server.url}")
    for expected in (
        "2 rows",
        "1 files found",
        "served on 1 endpoint",
        "Model loads: 3.",
        "1 media URLs",
    ):
        assert expected in output
    assert not server.calls + server.gets


def test_key_import_and_field_mistakes_come_together(project):
    project.task("""
        a: {model_id_or_path: m, prompt: "{qq}", args: {temprature: 1}}
        b: {pp_func: pp_func.std.kep}
    """)
    output = check(project, code=2)
    assert [name in output for name in ('"q"?', '"temperature"?', '"keep"?')] == [True] * 3


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "row.query_items = [row.response]",
            'step "then" fails on the first rows: the prompt takes 2 query items',
        ),
        ("row.query_items = [undefined]", "NameError: name 'undefined' is not defined (my.py:4)"),
        ("return row.user_data", "not a Row"),
    ],
)
def test_a_mistake_behind_a_gate_is_found(project, body, expected):
    project.functions(f"@per_row\ndef f(row):\n    {body}")
    project.task("""
        gate: {model_id_or_path: m, prompt: "{q}", pp_func: {pp_func.std.keep: {verdict: true}}}
        ask:
          model_id_or_path: m
          prompt: x
          pp_func: [{pp_func.std.keep: {min_score: 5}}, pp_func.my.f]
        then: {model_id_or_path: m, prompt: "{} {}"}
    """)
    assert expected in check(project, code=2)


def test_a_function_that_fails_on_the_rows_themselves_is_an_error(project):
    project.functions("def f(step, source, target): open('absent.txt')")
    project.task("pre: {pp_func: pp_func.my.f}\n" + ASK)
    assert "FileNotFoundError" in check(project, code=2)


def test_what_depends_on_a_real_reply_is_reported_as_unknown(project):
    project.functions("@per_row\ndef f(row): row.user_data['x'] = float(row.response)")
    output = check(project, "ask.pp_func=pp_func.my.f")
    assert 'Not known: what happens from step "ask" on' in output


def test_missing_and_unreadable_media_are_named_by_line(project):
    project.image("a.png")
    project.write("bad.png", "text")
    project.rows(*({"image": name} for name in ["a.png"] * 8 + ["bad.png", "gone.png"]))
    output = project.cli("check", "caption_gen", "--input_file", "in.jsonl", code=2)
    assert 'in.jsonl:9: image "bad.png": it is not an image' in output
    assert 'in.jsonl:10: image "gone.png": there is no such file' in output


# The others need a served site or recorded turns, which tests/cli/test_new.py gives them.
@pytest.mark.parametrize(
    "name", sorted(shipped_tasks().keys() - {"web_tasks", "web_turns", "web_turns_train"})
)
def test_each_shipped_task_passes(project, name, request):
    if name == "code_repair":
        request.getfixturevalue("bubblewrap")
    image = str(REPO / "examples/images/sign.png")
    texts = dict.fromkeys(("instruction", "question", "goal", "query"), "What?")
    texts |= {"answer": "1"} if name == "rejection_sampling" else {}
    texts |= {"policy": "Be kind.", "tools": '[{"name": "look"}]'}
    texts |= {"source": "a.md", "text": "A document. " * 30}
    project.rows(*[{"image": image, "response": "A sign.", "start_url": "demo", **texts}] * 6)
    build_index(project.write("note.txt", "A sign."), project.path / "index.db")  # for search
    build_site(project.path / "nav", MAZE)
    assert "No mistakes found." in project.cli("check", name, "--input_file", "in.jsonl")


@pytest.mark.parametrize(
    ("body", "prompt"),
    [
        ("row.query_items = row.response.split('###')", "{} vs {}"),
        ("pass", "{ask.parsed.a[2]}"),
        ("pass", "{late}"),
    ],
)
def test_what_a_reply_or_a_later_row_may_supply_is_no_mistake(project, body, prompt):
    project.functions(f"@per_row\ndef f(row): {body}")
    project.rows(*"abcdef", {"q": "g", "late": 1})
    project.task(f'{ASK}then: {{model_id_or_path: m, prompt: "{prompt}"}}')
    assert 'from step "then" on' in check(project, "ask.pp_func=pp_func.my.f")


@pytest.mark.parametrize(
    "edit", ["then.images=picture", "then.pp_func={pp_func.std.dedup: {field: picture}}"]
)
def test_a_field_that_no_function_adds_is_a_mistake(project, edit):
    project.task(f"{ASK}then: {{model_id_or_path: m, prompt: x}}")
    assert 'no field "picture"' in check(project, "ask.pp_func=pp_func.std.save", edit, code=2)


def test_a_prompt_that_renders_differently_twice_gets_a_warning(project):
    project.write("prompt_func/my.py", "import random\ndef f(): return str(random.random())")
    assert "other prompts the second time" in check(project, "ask.prompt=prompt_func.my.f")
    assert "second time" not in check(project, "ask.prompt=[a, b, c]")


def test_check_names_the_extra_that_the_embedded_engine_lacks(project):
    assert "would stop" not in project.cli("check", "task.yaml")
    project.write("site/sitecustomize.py", "import sys; sys.modules['torch'] = None")
    project.env["PYTHONPATH"] = f"{project.path}/site:{project.env.get('PYTHONPATH', '')}"
    assert 'run: pip install ".[local]"' in project.cli("check", "task.yaml")


def test_check_plans_for_stated_gpus_without_vllm(project):
    project.env |= {"PATH": "", "CUDA_VISIBLE_DEVICES": "0,1", "HF_HUB_OFFLINE": "1"}
    project.rows("a")
    project.task("""
        base_config:
          input_file: in.jsonl
          save_dir: out
          gpu_memory_gb: [80, 80]
          models: {m: {model_id_or_path: m, size_gb: 16}}
        ask: {model_id_or_path: m, prompt: "{q}"}
    """)
    output = project.cli("check", "task.yaml")
    assert "2 replicas (GPU 0, 1)" in output and "no `vllm` on PATH" in output
    assert "does not fit" in project.cli("check", "task.yaml", "base_config.models.m.size_gb=400")

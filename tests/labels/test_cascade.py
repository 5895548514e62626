import asyncio
import json
import random

import pytest

from benchmarks.cascade import simulate
from tests.cli.test_docs import follow
from tests.labels.support import entries, with_logprobs
from tests.support.batches import BatchServer
from tests.support.project import REPO
from tests.support.server import completion, error

TASK = """
    base_config:
      input_file: in.jsonl
      save_dir: out
      models:
        small: {model_id_or_path: tiny, price: [1, 1]}
        large: {model_id_or_path: huge, price: [100, 100]}
    ask:
      model_id_or_path: large
      prompt: "{q}"
      labels: [yes, no]
      cascade: {model: small, agreement: 0.9}
      to: verdict
"""
ROWS = 400


def number_of(call):
    return int(call.prompt.split()[0])


def truth(number):
    return "yes" if number % 2 else "no"


def models(call):
    """The small model is sure and right up to row 300, and then unsure and always wrong."""
    number = number_of(call)
    if call.body["model"] == "huge":
        return completion(truth(number))
    said, confidence = truth(number + (number >= 300)), 0.999 - number / 1000
    return with_logprobs({said: confidence, "no" if said == "yes" else "yes": 1 - confidence})


@pytest.fixture
def project(project, server):
    server.script = models
    project.task(TASK)
    project.numbered(ROWS)
    return project


def asked(server, model):
    return sorted(number_of(call) for call in server.calls if call.body["model"] == model)


def check_labels(project):
    """Return what run.json says of the cascade, once the rows bear it out."""
    found, given = project.report()["steps"]["ask"]["cascade"], entries(project)
    numbers = list(map(int, project.column("ask_post")))
    assert numbers == list(range(ROWS))
    wrong = [e for n, e in zip(numbers, given, strict=True) if e["response"] != truth(n)]
    by_small = [entry["confidence"] for entry in given if entry["answered_by"] == "small"]
    assert len(wrong) <= ROWS / 10 and {entry["answered_by"] for entry in wrong} <= {"small"}
    assert len(by_small) == found["calls_saved"] > ROWS / 3
    assert min(by_small) >= found["threshold"] > 0.6
    assert b"_cascade" not in b"".join(project.files().values())
    return found


def test_sure_labels_stand_and_a_rerun_gives_the_same_rows(project, server):
    flags = ("task.yaml", "--endpoint", server.url)
    assert "what happens" not in project.cli("check", *flags)
    assert "may need fewer, in: ask" in project.cli("estimate", *flags)
    assert "answered_by: large" in project.cli("preview", *flags, "-n", "3")
    output = project.run()
    found = check_labels(project)
    large = [n for n, entry in enumerate(entries(project)) if entry["answered_by"] == "large"]
    assert asked(server, "tiny") == list(range(ROWS))
    assert asked(server, "huge") == sorted({0, 1, 2, *large})  # the first are the preview's
    new = len({*large} - {0, 1, 2})
    assert project.counts("ask", "requests", "cached") == (new, len(large) - new)
    assert project.counts("ask_small", "cost") == (pytest.approx((ROWS - 3) * 101e-6),)
    assert project.counts("ask", "cost") == (pytest.approx(new * 8e-4),)
    assert f"tiny answered {found['calls_saved']} of 400 rows" in output
    assert "answered_by: large" in project.cli("trace", "out", "399")
    assert "would buy nothing" in project.cli("estimate", *flags)
    project.cli("report", "out")

    async def slowly(call):
        await asyncio.sleep(random.random() / 500)
        return models(call)

    files, server.script, server.calls = project.files(), slowly, []
    project.run()
    assert not server.calls and project.files() == files
    project.run("--fresh", "--concurrency", "5")
    assert project.files() == files and asked(server, "huge") == large


def test_a_run_that_stops_in_the_sample_buys_nothing_twice(project, server):
    flags = ("ask.request_args.max_tokens=5", "--concurrency", "4")
    assert "Rows left" in project.run(*flags, "--budget", "0.16", code=1)
    assert 0 < len(asked(server, "huge")) < 60 and "cascade" not in project.report()["steps"]["ask"]
    project.run(*flags)
    assert len(asked(server, "huge")) == ROWS - check_labels(project)["calls_saved"]
    assert asked(server, "tiny") == list(range(ROWS))


@pytest.mark.parametrize(
    ("small", "said"),
    [
        (lambda: with_logprobs({"yes": 0.99, "no": 0.01}), "did not show that tiny is good enough"),
        (lambda: completion("yes"), "A cascade needs log probabilities"),
        (lambda: error(400, "too long"), "gave no confidence for 400 of 400 rows"),
    ],
)
def test_all_rows_go_to_the_large_model_if_the_small_is_no_good(project, server, small, said):
    server.script = lambda call: small() if call.body["model"] == "tiny" else models(call)
    output = project.run()
    assert "all 400 rows went to huge" in output and said in output
    assert project.column("ask_post", "verdict") == list(map(truth, range(ROWS)))
    assert asked(server, "huge") == list(range(ROWS))
    assert project.report()["steps"]["ask"]["cascade"]["threshold"] is None


def test_a_sampled_row_that_fails_is_no_evidence_and_ends_once(project, server):
    def script(call):
        is_down = call.body["model"] == "huge" and number_of(call) % 4
        return error(400, "no") if is_down else models(call)

    server.script = script
    assert "all 400 rows went to huge" in project.run(code=3)
    assert project.column("ask_failed") == [str(n) for n in range(ROWS) if n % 4]
    assert asked(server, "huge") == list(range(ROWS))
    assert all("yes, no" in row["unanswered_prompt"]["text"] for row in project.read("ask_failed"))
    server.script = models
    project.run()
    check_labels(project)


def test_fan_outs_skipped_rows_and_query_items(project, server):
    project.functions("""
        @per_row
        def pair(row):
            for offset in (0, 1):
                child = row.copy()
                child.query_items = child.user_data["n"] = 2 * int(row.user_data["q"]) + offset
                yield child

        @per_group
        def join(rows):
            rows[0].user_data["all"] = [row.user_data.get("verdict") for row in rows]
            return rows[0]
    """)
    steps = TASK.replace(
        "    ask:", "    fan: {pp_func: pp_func.my.pair}\n    ask:\n      when: n < 290"
    )
    project.task(steps.replace('"{q}"', '"{}"') + "    join: {pp_func: pp_func.my.join}\n")
    project.numbered(150)
    project.run()
    assert project.column("join_post", "all") == [["no", "yes"]] * 145 + [[None, None]] * 5
    found = project.report()["steps"]["ask"]["cascade"]
    assert found["rows"] == 290 and len(asked(server, "huge")) == 290 - found["calls_saved"] < 100


def test_the_large_model_may_answer_in_batches(project):
    project.run()
    files, service = project.files(), BatchServer()
    service.script, role = models, "base_config.models.large"
    settings = (f"endpoint={service.url}", "api=openai", "batch=true", "batch_poll_seconds=0.01")
    flags = ("--fresh", "--endpoint", f"small={project.url}")
    project.cli("run", "task.yaml", *flags, *(f"{role}.{setting}" for setting in settings))
    service.stop()
    assert len(service.submitted) == ROWS - check_labels(project)["calls_saved"]
    assert project.files() == files and len(service.made) <= 8


def test_each_part_has_a_cascade_of_its_own(project, server):
    flags = ("task.yaml", "--endpoint", server.url, "base_config.parts=200")
    assert "may need fewer" in project.cli("estimate", *flags)
    assert "of 400 rows" in project.cli("run", *flags)
    found = project.report()["steps"]["ask"]["cascade"]
    parts = [json.loads(path.read_text()) for path in project.out.glob("parts/*/run.json")]
    assert [part["steps"]["ask"]["cascade"]["rows"] for part in parts] == [200, 200]
    assert found["rows"] == ROWS and ROWS - len(asked(server, "huge")) == found["calls_saved"] > 100


def test_shards_add_up(project, server):
    for number in range(2):
        project.cli("run", "task.yaml", "--endpoint", server.url, "--shard", f"{number}/2")
    project.cli("merge", "out")
    project.check_accounts()
    assert check_labels(project)["rows"] == ROWS


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ask.labels=null", "it needs labels"),
        ("ask.repeat=2", "block or a loop"),
        ("--target=5", "Use --limit"),
        ("ask.cascade.model=large", "the step's own"),
        ("ask.cascade.agreement=95", "less than 1"),
        ("ask.request_args.logprobs=null", "turns off"),
        ("base_config.models.small.api=anthropic", "gives no log probabilities"),
    ],
)
def test_mistakes_show_before_a_request(project, server, change, cause):
    assert cause in project.run(change, code=2)
    assert not server.calls


def test_the_guarantee_holds_in_simulation():
    for kind in ("calibrated", "overconfident", "useless", "borderline"):
        missed, calls = zip(*(simulate(kind, seed) for seed in range(200)), strict=True)
        assert sum(missed) <= 10, kind
        assert sum(calls) / 200 <= {"calibrated": 0.45}.get(kind, 1)
        assert (min(calls) == 1) == (kind == "useless")


@pytest.mark.parametrize("rows", [0, 1, 2, 7, 30])
def test_a_few_rows_keep_the_guarantee(rows):
    assert sum(simulate("borderline", seed, rows, 0.8)[0] for seed in range(200)) <= 10


def test_the_example_of_the_manual_runs(project, server):
    (project.path / "examples").symlink_to(REPO / "examples")
    server.script = lambda call: with_logprobs({"travel": 0.75, "nature": 0.25})
    follow("labels.md", project, server)
    project.out = project.path / "output/topics"
    assert project.column("topic_post", "subject") == ["travel"] * 3


def test_both_models_get_the_same_one_of_several_prompts(project, server):
    project.task(TASK.replace('"{q}"', '["{q} one", "{q} two", "{q} three"]'))
    project.numbered(40)
    project.run()
    sent = {model: set() for model in ("tiny", "huge")}
    for call in server.calls:
        sent[call.body["model"]].add(call.prompt)
    assert sent["huge"] and sent["huge"] <= sent["tiny"]
    for record in project.read("ask_post"):
        assert len({entry["prompt_raw"] for entry in record["history"].values()}) == 1

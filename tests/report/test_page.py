"""The report, written by the real command and read in real Chromium."""

import json
import math
import threading

from benchmarks.report_size import write_run
from tests.support.billing import priced
from tests.support.project import ASK, wait_until
from tests.support.server import completion, error, when

GRADE = """
    @per_row
    def grade(row):
        row.user_data["score"] = score = row.user_data["n"] % 5
        row.user_data["q"] = "rewritten"
        if score < 2: raise Drop(f"score {score} is too low")
"""
FAN_OUT = """
    @per_row
    def split(row):
        for part in row.user_data["q"].split():
            child = row.copy()
            child.query_items = [part]
            yield child

    @per_row
    def keep(row):
        if "bad" in row.response: raise Drop("bad part")
"""
FAN_OUT_TASK = (
    'ask: {model_id_or_path: m, prompt: "{q}", pp_func: pp_func.my.split}\n'
    'part: {model_id_or_path: m, prompt: "Part {}", pp_func: pp_func.my.keep}\n'
)


def words(locator):
    return [" ".join(text.split()) for text in locator.all_inner_texts()]


def detail(page, search=None):
    if search:
        page.fill("#search", search)
        assert page.locator(".item").count() == 1
    return words(page.locator("#detail"))[0]


def ids(page):
    return [int(text) for text in words(page.locator(".item .id"))]


def test_funnel_reasons_charts_cost_and_keys(project, server, report):
    server.script = lambda call: {
        "Say q3": error(400, "too long"),
        "Say q4": completion("cut sho", finish="length"),
    }.get(call.prompt, "fine")
    project.functions(GRADE)
    project.task('ask: {model_id_or_path: m, prompt: "Say {q}", pp_func: pp_func.my.grade}')
    project.rows(*({"q": f"q{n}", "n": n} for n in range(10)))
    project.run(code=3)
    page = report("--price", "1,1", "--price", "m=100000,200000")
    assert "all 10 rows" in page.printed
    assert words(page.locator("tbody tr")) == ["ask m 10 5 4 1 5 9 0 1 27 45 11.70"]
    assert words(page.locator(".tally")) == [
        "4 dropped in ask score 0 or 1 is too low",
        "1 failed in ask HTTP 400: too long",
    ]
    # The input's own number is no score.
    assert words(page.locator("#charts figcaption b")) == ["score", "Reply length"]
    assert words(page.locator(".facts"))[0] == "9 values · median 2 · mean 1.89 · 0 to 4"
    page.get_by_label("7: 1 reply, 1 cut").click()
    assert ids(page) == [4]
    assert "Prompt Say q4 Reply" in detail(page)  # as sent, though the function then changed q
    assert "cut at max_tokens cut sho sets q rewritten sets score 4" in detail(page)
    page.get_by_label("1: 2 values, 2 dropped").click()
    assert ids(page) == [1, 6]
    page.locator(".tally", has_text="too long").click()
    assert ids(page) == [3]

    for key in ("Escape", "Escape", "k", "k", "k", "j", "ArrowDown", "k"):
        page.keyboard.press(key)
    assert detail(page).endswith("Dropped: score 1 is too low")
    page.keyboard.type('/"say Q7" fine')
    assert ids(page) == [7]
    assert words(page.locator("#detail mark")) == ["Say q7", "fine"]

    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#list #detail").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light


def test_text_is_never_markup_and_only_local_images_are_shown(project, server, report):
    markup = f'</script><!--<script>document.title="x"</script><img src="{server.root}/a"> $data'
    server.script = lambda call: markup
    project.image("red.png")
    project.write("text.png", "private words")
    project.functions("""
        @per_row
        def f(row):
            row.user_data[row.response] = 1
            row.user_data.update(nan=float("nan"), big=10**400 + 1, long=2**70 + 1)
            raise Drop(row.response)
    """)
    project.task('ask: {model_id_or_path: m, prompt: "{q}", pp_func: pp_func.my.f}')
    images = ["red.png", "text.png", "gone.png", f"{server.root}/b.png"]
    project.rows({"id": "<b>1</b>", "q": "half \ud83d pair", "images": images, "x": math.inf})
    project.run()
    page = report()
    shown = detail(page)
    assert page.title() == "task · Stepmill report"
    assert f"Reply {markup}" in shown and shown.startswith("<b>1</b>")
    assert "half \\ud83d pair" in shown and "x Infinity" in shown and "nan NaN" in shown
    assert str(10**400 + 1) in shown and str(2**70 + 1) in shown
    assert words(page.locator(".facts")).count("0 values · 1 NaN or too large") == 2
    assert page.locator("#detail img").evaluate_all("all => all.map(i => i.naturalWidth)") == [64]
    problems = [text.split(": ")[1][:18] for text in words(page.locator(".media.plain"))]
    assert problems == ["it is not an image", "there is no such f", "a URL, which this "]
    assert "private words" not in page.content()
    assert not server.gets
    policy = page.get_attribute("meta[http-equiv]", "content")
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_rows_with_one_id_keep_their_own_prompts(project, report):
    project.functions(FAN_OUT)
    project.task(FAN_OUT_TASK)
    project.rows(*({"id": "same", "q": f"good{n}x bad{n}x"} for n in range(40)))
    project.run()
    page = report()
    assert "all 80 rows" in page.printed
    for q, part in (("good7x bad7x", "good7x"), ("good31x bad31x", "bad31x")):
        shown = detail(page, f'"Part {part}"')
        assert f"ask Prompt {q} Reply <{q}> part Prompt Part {part} Reply <Part {part}>" in shown
        assert ("Dropped: bad part" in shown) == part.startswith("bad")


def test_runs_that_keep_less(project, server, report):
    server.script = lambda call: completion(
        *[f"{n}{call.prompt}" for n in "xy"][: call.body.get("n", 1)]
    )
    project.write(
        "prompt_func/my.py",
        """
        open("imported", "w").close()
        def p(): return "made"
        """,
    )
    project.task(
        'ask: {model_id_or_path: m, prompt: "Say {q}", request_args: {n: 2, temperature: 1}}\n'
        "next: {model_id_or_path: m, prompt: prompt_func.my.p}"
    )
    project.run("base_config.step_files=last")
    (project.path / "imported").unlink()
    page = report()
    shown = detail(page, '"xSay b"')
    assert "Prompt template Say {q} Reply 1 xSay b Reply 2 ySay b" in shown
    assert "Prompt function prompt_func.my.p Reply xmade" in shown
    assert [facts[:9] for facts in words(page.locator(".facts"))] == ["6 replies", "3 replies"]
    assert not (project.path / "imported").exists()

    project.run("--no-enable_history")
    shown = detail(report(), '"xSay b"')
    assert "ask The prompt was not recorded. Reply 1 xSay b" in shown and "Reply xmade" in shown


def test_a_run_that_is_going_and_then_killed(project, server, report):
    release = threading.Event()
    server.script = lambda call: when(release, "ok") if call.prompt == "c" else "ok"
    project.functions("""
        @per_stream
        def later(rows): yield from list(rows)
    """)
    project.task(ASK + "sort: {pp_func: pp_func.my.later}")
    process, partial = project.start(), project.out / "ask_post.partial.jsonl"
    wait_until(lambda: partial.exists() and partial.read_text().count("\n") == 2)
    page = report()
    assert "Still running" in page.inner_text("header")
    assert words(page.locator(".item .ending")) == ["waiting after ask"] * 2
    process.kill()
    process.wait()
    with partial.open("a") as file:
        file.write('{"history": {"ask": {"respo')
    page = report()
    assert "Ended without warning" in page.inner_text("header")
    assert ids(page) == [0, 1]


def test_a_trace_is_shown_step_by_step(project, report):
    project.functions("""
        @per_row
        def agent(row):
            row.history["act"] = {"response": "It is 4.", "reasoning": "Sums are easy.",
                "parsed": {"sure": 0.5}, "logprobs": [-0.1], "trace": [
                {"type": "chat", "messages": [{"role": "user", "content": "2+2?"}],
                 "response": "I add.", "tool_calls": [{"name": "add"}]},
                {"type": "call", "function": "add", "arguments": {"a": 2}, "error": "b is missing"},
                {"type": "call", "function": "add", "arguments": {"a": 2, "b": 2}, "result": 4},
            ]}
    """)
    project.task("act: {pp_func: pp_func.my.agent}")
    project.run()
    page = report()
    assert words(page.locator(".turn")) == [
        "1 User 2+2? Model I add. Tool calls",
        '2 Call add {"a": 2} Error b is missing',
        '3 Call add {"a": 2, "b": 2} Result 4',
    ]
    assert words(page.locator("#charts figcaption b")) == ["parsed.sure", "Reply length"]
    page.get_by_text("Reasoning").click()
    assert 'Reasoning Sums are easy. Reply It is 4. Parsed {"sure": 0.5} logprobs' in detail(page)


def test_compare_matches_rows_though_ids_shift_and_repeat(project, server, report):
    project.functions(FAN_OUT)
    project.task(FAN_OUT_TASK)
    project.rows("one two", "flips", "reworded", "gone", "twin", "twin", {"id": "k", "q": "old"})
    project.run("--save_dir", "before")
    replies = {"Part flips": "bad", "Part reworded": "<Part anew>"}
    server.script = lambda call: replies.get(call.prompt, f"<{call.prompt}>")
    project.rows("added", "twin", "reworded", "flips", "twin", "one two", {"id": "k", "q": "new"})
    project.run()
    page = report("--compare", "before")
    assert sorted(words(page.locator("#changes .tally"))) == [
        "1 Only in A A passed B absent",
        "1 Only in B A absent B passed",
        "1 Outcome differs A dropped in part B passed",
        "2 Same A passed B passed",
        "2 Text differs A passed B passed",
    ]
    detail(page, "reworded")
    assert words(page.locator(".differs")) == ["anew>", "reworded>"]
    detail(page, '"one two"')
    assert words(page.locator(".head .id")) == ["000000000005", "000000000000"]
    page.locator(".head .chip").nth(1).click()
    prompts = words(page.locator(".stage").last.locator(".prompt .text"))
    assert prompts == ["Part two", "Part one"]


def test_a_large_run_is_sampled_with_its_rare_rows(project, report):
    write_run(project.out, 12_000, words=400)
    page = report()
    assert (project.out / "report.html").stat().st_size < 20_000_000
    assert "a sample of" in page.printed and "of 12,000 rows" in page.inner_text("#sampled")
    chips = dict(text.rsplit(" ", 1) for text in words(page.locator("#outcomes .chip")))
    counts = {name: int(number.replace(",", "")) for name, number in chips.items()}
    assert counts["Failed"] == project.counts("answer", "failed")[0] == 12
    assert min(counts["Dropped"], counts["Passed"]) > counts["All"] * 0.4
    assert words(page.locator(".facts"))[0].startswith("11,988 values")


def test_huge_rows_are_shortened_to_fit(project, report):
    project.task("keep: {model_id_or_path: null}")
    wide = {f"field{n}": n for n in range(30_000)}
    project.rows(*({"q": f"start{'<' * 1_500_000}end"} for _ in range(14)), wide)
    project.run()
    page = report()
    assert (project.out / "report.html").stat().st_size < 20_000_000
    assert "all 15 rows" in page.printed
    assert "characters left out" in page.inner_text(".gap")
    assert page.text_content("#detail .text").endswith("<end")


def test_mistakes_are_named(project):
    assert "no such folder" in project.cli("report", "nowhere", code=2)
    project.run()
    prices = ["--price=3", "--price=nan,1", "--price=other=1,2", "--price=1,2", "--price=3,4"]
    lines = project.cli("report", "out", *prices, code=2).splitlines()
    assert ["as in --price 0.15,0.60" in line for line in lines] == [True, True, False, False]
    assert lines[2].endswith('no model "other". Its models are: m.')
    assert "two prices" in lines[3]
    assert "same folder" in project.cli("report", "out", "--compare", "./out", code=2)
    assert "Name the save_dir" in project.cli("report", "out", "--compare", ".", code=2)
    (project.out / "report.html").mkdir()
    assert "can't be written" in project.cli("report", "out", code=2)
    project.write("out/run.json", json.dumps({**project.report(), "steps": {"ask": {}}}))
    assert "damaged" in project.cli("report", "out", code=2)


def test_the_roles_prices_are_shown_with_their_unit(project, report):
    steps = [f'{name}: {{model_id_or_path: {name}, prompt: "{name} {{q}}"}}' for name in "mn"]
    project.task(priced(steps, n=[100_000, 0.075]))
    project.run("--limit=1")
    project.run()
    page = report()
    assert [row.split()[-1] for row in words(page.locator("tbody tr"))] == ["0.069", "0.90"]
    assert words(page.locator(".rates p, .rates li")) == [
        "Prices are for a million tokens, and costs are in their currency.",
        "m: 9 tokens in at 1,000.00 + 15 out at 4,000.00 = 0.069",
        "n: 9 tokens in at 100,000.00 + 15 out at 0.075 = 0.90",
    ]
    assert words(page.locator(".figures div"))[-1] == "Cost 0.97 in the currency of the prices"
    assert "Cost of this run: 0.646." in words(page.locator("#steps"))[0]
    assert "n: 9 tokens in at 1.00 + 15 out at 2.00" in report("--price=1,2").inner_text(".rates")

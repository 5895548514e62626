"""`std.measure`: its figures, and the rows that it says it leaves out."""

import pytest

from pipeline.records.measures import Measure, Measurement
from tests.runner.test_shards import shards
from tests.support.server import error

TASK = """
first: {pp_func: {pp_func.std.keep: {where: n != 0}}}
ask:
  model_id_or_path: m
  prompt: "{q}"
  pp_func:
    - pp_func.std.keep: {where: n != 1}
    - pp_func.std.measure: {gold: topic}
    - pp_func.std.keep: {where: n != 2}
    - pp_func.std.measure: {field: x}
"""


def classify(project, server):
    server.script = lambda call: error(400, "no") if call.prompt == "fail" else call.prompt
    project.task(TASK)
    pairs = [("a", "a")] * 2 + [("Sport.", "sport")] * 5 + [("3.0", 3), ("art", ["sport", "art"])]
    pairs += [("art", "sport")] * 3 + [("art", None), ("fail", "art")]
    rows = [{"q": q, "topic": gold, "n": n, "x": n / 10} for n, (q, gold) in enumerate(pairs)]
    rows[3]["x"], rows[4]["x"] = "none", "0.4"
    project.rows(*rows)
    return project.run(code=3)


def test_accuracy_and_mean_with_the_rows_left_out_and_over_shards(project, server):
    printed = classify(project, server)
    assert (
        "ask: accuracy of ask against topic is 70.0% (95% interval 39.7% to 89.2%) over 10 rows; "
        "not counted: 1 failed before it, 2 dropped before it, 1 without a gold value"
    ) in printed
    [whole] = project.counts("ask", "measures")
    assert whole["ask"]["confusion"] == {
        "3": {"3": 1},
        "art": {"art": 1},
        "sport": {"art": 3, "sport": 5},
    }
    mean = whole["x"]
    assert [mean[key] for key in ("mean", "rows", "unmeasured", "dropped")] == [0.8, 9, 1, 3]
    assert mean["interval"] == pytest.approx([0.58949, 1.01051], abs=1e-4)

    shards(project, 3)
    project.cli("merge", "out", code=3)
    [merged] = project.counts("ask", "measures")
    assert merged == whole


def test_the_reply_is_not_its_own_gold_and_mistakes_show_early(project, server):
    server.script = lambda call: '{"label": "a"}'
    step = 'ask: {model_id_or_path: m, prompt: "{q}", %s, pp_func: {pp_func.std.measure: {%s}}}'
    schema = "schema: {type: object, properties: {label: {type: string}}, required: [label]}"
    project.task(step % (schema, "field: label, gold: label"))
    project.rows({"q": "1", "label": "a"}, {"q": "2", "label": "b"})
    assert "is 50.0%" in project.run()
    project.task(step % ("to: label", "field: label, gold: label"))
    assert "with itself" in project.cli("check", "task.yaml", "--endpoint", server.url, code=2)
    project.task(step % ("to: t", "gold: lable"))
    assert "label" in project.run(code=2)
    project.task(step % ("request_args: {n: 2, temperature: 1}", "gold: label"))
    assert "Choose a sample first" in project.cli(
        "check", "task.yaml", "--endpoint", server.url, code=2
    )


def test_a_null_in_a_reply_is_unmeasured_and_labels_spelled_apart_are_named(project, server):
    server.script = lambda call: call.prompt
    project.task("""
        ask:
          model_id_or_path: m
          prompt: "{q}"
          schema: {type: object, properties: {said: {type: string}, n: {type: [integer, "null"]}}}
        rate:
          pp_func:
            - pp_func.std.measure: {field: ask.said, gold: right}
            - pp_func.std.measure: {field: ask.n}
    """)
    replies = {'{"said": "yes", "n": 4}': True, '{"said": "no", "n": null}': False}
    project.rows(*({"q": q, "right": right} for q, right in replies.items()))
    printed = " ".join(project.run().split())
    assert "ask.n is 4 over 1 row; not counted: 1 without a number" in printed
    assert 'The values are "no", "yes", and right has "false", "true".' in printed
    project.rows(*({"q": q, "right": "yes"} for q in replies))
    assert "No value is among" not in project.run()


def test_copies_of_a_row_do_not_narrow_the_interval():
    widths = []
    for copies in (1, 10):
        measure = Measure(None, "gold")
        for n in range(100):
            measure.add([Measurement([n % 2], (str(n), "x"))] * copies)
        low, high = measure.report()["interval"]
        widths.append(high - low)
        assert measure.report()["confusion"] is None
    assert widths[0] < widths[1] < 1.05 * widths[0]

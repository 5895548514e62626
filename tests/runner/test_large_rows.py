"""Long lists and long lines are held once, and no row sees what happens to another."""

import json
import random
import subprocess
import sys
from contextlib import suppress

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.records.codec import joined, to_line
from pipeline.records.row import Row
from pipeline.records.sharing import SharedLines
from pipeline.records.similar import SimilarTexts

KEYS = st.text(max_size=3) | st.integers() | st.none()
VALUES = st.recursive(
    st.floats() | st.text(st.characters(), max_size=5) | st.sampled_from(["\u2028", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
FIELDS = st.dictionaries(KEYS, VALUES, max_size=3)

# From a small process, since a child's peak starts at the size of its parent.
MEASURED = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "stepmill", "run", "task.yaml", *sys.argv[1:]], stdout=2)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def peak_megabytes(project, *flags):
    command = [sys.executable, "-c", MEASURED, *flags]
    return int(subprocess.check_output(command, cwd=project.path, env=project.env))


@settings(max_examples=50)
@given(FIELDS, FIELDS)
def test_the_pieces_of_a_line_join_to_the_same_bytes(user_data, history):
    lines, record = SharedLines(), {**Row(user_data, history).to_record(), "reason": "é"}
    lines.encode(Row({"long": "x" * 9000}).to_record())
    assert isinstance(pieces := lines.encode(record), tuple)
    assert joined(pieces) == to_line(record)


def test_each_row_of_a_wide_fan_out_changes_only_its_own_list(project):
    project.functions("""
        @per_row
        def mark(row):
            items = row.user_data["nested"]["items"]
            if row.user_data["item"] % 2: items[0] = float(items[0])  # equal, but not the same
            if row.user_data["item"] % 3 == 0: items.append(row.user_data["item"])
        @per_stream
        def through(rows): yield from rows
        @per_group
        def together(rows):
            for row in rows: row.user_data["nested"]["items"].append("end")
            return rows
    """)
    project.task("""
        cut: {pp_func: [{pp_func.std.split: {field: nested.items}}, pp_func.my.mark]}
        again: {pp_func: [pp_func.my.through, pp_func.my.mark, pp_func.my.together]}
    """)
    project.rows({"nested": {"items": list(range(40))}})
    project.run()
    found = [json.dumps(nested["items"]) for nested in project.column("again_post", "nested")]
    assert found == [
        json.dumps([0.0 if n % 2 else 0, *range(1, 40), *[n, n] * (n % 3 == 0), "end"])
        for n in range(40)
    ]


def test_a_split_holds_its_list_once(project):
    project.task("""
        base_config: {input_file: in.jsonl, save_dir: out, compress: true}
        cut: {pp_func: [{pp_func.std.split: {field: items}}]}
        once: {pp_func: [{pp_func.std.dedup: {field: item}}]}
    """)
    megabytes = []
    for count in (20, 400):
        project.rows({"items": [f"{n} {'word ' * 100}" for n in range(count)]})
        megabytes.append(peak_megabytes(project))
    assert project.counts("once", "rows_out") == (400,)
    assert megabytes[1] - megabytes[0] < 80  # a copy for each row is 80 MB, in each of three places


@pytest.mark.parametrize(
    ("step", "reply"),
    [
        ("{pp_func: [{pp_func.std.split: {field: given, keep_list: false}}]}", ""),
        ("{ASK, to: all, pp_func: [{pp_func.std.split: {keep_list: false}}]}", "LINES"),
        (
            "{ASK, schema: {type: object}, to: all,"
            " pp_func: [{pp_func.std.split: {field: found, keep_list: false}}]}",
            "JSON",
        ),
    ],
)
def test_without_keep_list_a_row_has_only_its_item(project, server, step, reply):
    items = [f"item-{n}-x" for n in range(40)]
    server.script = lambda _: json.dumps({"found": items}) if reply == "JSON" else "\n".join(items)
    project.rows({"q": "kept"} | ({} if reply else {"given": items}))
    project.task("cut: " + step.replace("ASK", 'model_id_or_path: m, prompt: "{q}"'))
    project.run()
    lines = (project.out / "cut_post.jsonl").read_text().splitlines()
    assert [[item for item in items if item in line] for line in lines] == [[i] for i in items]
    assert project.column("cut_post") == ["kept"] * 40


def test_without_keep_list_a_field_that_equals_the_list_by_chance_stays(project):
    project.rows({"q": "A", "given": "A"}, {"q": "AB", "given": "AB"})
    project.task("cut: {pp_func: [{pp_func.std.split: {field: given, keep_list: false}}]}")
    project.run()
    assert project.column("cut_post") == ["A", "AB"]


def test_many_endless_replies_are_not_held_at_once(project, server):
    async def endless(call):
        await (response := web.StreamResponse()).prepare(call.request)
        with suppress(ConnectionError):
            for _ in range(1000):
                await response.write(b" " * 100_000)
        return response

    server.script = lambda call: "short" if call.prompt == "0" else endless(call)
    project.numbered(13)
    assert peak_megabytes(project, "--endpoint", server.url) < 400  # all at once: 12 times 64 MB
    assert project.responses() == ["short"]
    errors = [record["error"] for record in project.read("ask_failed")]
    assert errors == ["the reply is larger than 64 MB"] * 12


def test_any_of_very_many_columns_can_be_named(project):
    table = "\n".join(",".join(f"{start}{n}" for n in range(12_000)) for start in "cv")
    project.write("wide.csv", table)
    project.run("--input_file=wide.csv", "ask.prompt={c11999}!")
    assert project.responses() == ["<v11999!>"]


def test_texts_with_one_opening_are_not_each_compared_with_all(monkeypatch):
    monkeypatch.setattr("pipeline.records.similar._BUCKET_SIZE", 5)
    rng, index = random.Random(0), SimilarTexts(0.8)
    opening = rng.randbytes(100).hex()
    texts = [opening + rng.randbytes(40).hex() for _ in range(300)]
    assert not any(index.find_or_add(text, str(n)) for n, text in enumerate(texts))
    assert max(max(counts.values()) for counts in index._index.get_counts()) == 5
    found = [index.find_or_add(f"{text}!", "") for text in texts[-50:]]
    assert found == list(map(str, range(250, 300)))

"""A damaged reply is asked for again, and a journal of format 1 becomes one of format 2."""

import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from pipeline.records.journal import Journal, ReadOnlyJournal
from pipeline.records.reply import Choice, Reply
from tests.records.test_journal import count_up
from tests.records.test_stored import STORED
from tests.support.server import completion

EVERY_KIND = """
    ask: {model_id_or_path: m, prompt: "{q}", pp_func: pp_func.my.measure}
    many: {model_id_or_path: m, prompt: "{q}", args: {n: 2, temperature: 1}}
    vector: {model_id_or_path: e, kind: embed, prompt: "{q}"}
"""
CACHED = """
    from stepmill import cached
    @cached
    def length(text): return len(text)
    @per_row
    def measure(row): row.user_data["length"] = length(row.response)
"""


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal, journal:
        return journal.execute(statement).fetchall()


def test_five_bytes_overwritten_in_the_file_are_noticed(project, server):
    server.script = lambda call: {"a": "short and stored as it is", "b": "long " * 9999}.get(
        call.prompt, "c"
    )
    project.run()
    before, path = project.files(), project.out / "journal.sqlite"
    data = path.read_bytes()
    assert len(data) < 49_995  # the long reply alone, were it not compressed
    frame = data.index(b"\x28\xb5\x2f\xfd") + 15
    path.write_bytes((data[:frame] + b"XXXXX" + data[frame + 5 :]).replace(b"short", b"XXXXX"))
    server.take_prompts()
    assert "has a damaged reply" in project.run()
    assert (server.take_prompts(), project.files()) == (["a", "b"], before)
    assert "damaged" not in project.run()
    assert not server.calls


@pytest.mark.parametrize(
    "damage",
    [
        "reply = CAST(X'FF80' AS TEXT)",
        "reply = NULL, generation = 'x'",
        "max_tokens = max_tokens + 1",
    ],
)
def test_each_kind_of_entry_is_asked_for_again(project, server, damage):
    server.script = lambda call: completion(*[f"<{call.prompt}>"] * call.body.get("n", 1))
    project.task(EVERY_KIND)
    project.functions(CACHED)
    project.rows("a")
    project.run()
    before = project.files()
    sql(project.out, f"UPDATE replies SET {damage}")
    for _ in range(2):
        project.run()
        assert (len(server.calls), len(server.batches), project.files()) == (4, 2, before)
    assert sql(project.out, "SELECT count(*) FROM replies") == [(10,)]


def test_no_reply_from_before_a_fresh_run_stands_in_for_a_damaged_one(project, server):
    count_up(server)
    project.rows("a")
    project.run()
    project.run("--fresh")
    sql(project.out, "UPDATE replies SET reply = 'x' WHERE generation > 0")
    project.run()
    assert project.responses() == ["a2"]


def test_format_1_is_read_in_place_by_estimate_shards_and_merge(project, server):
    shutil.copytree(STORED / "run-1", project.out)
    project.rows("é", "b", "d")
    journals = {path: path.read_bytes() for path in project.out.rglob("journal.sqlite")}
    estimate = json.loads(project.cli("estimate", "task.yaml", "--endpoint", project.url, "--json"))
    assert estimate["steps"]["ask"]["requests"] == 0
    (project.out / "shards").rename(project.path / "shards")
    project.cli("run", "task.yaml", "--endpoint", project.url, "--shard=0/1")
    shutil.rmtree(project.out / "shards")
    (project.path / "shards").rename(project.out / "shards")
    assert {path: path.read_bytes() for path in journals} == journals
    del journals[project.out / "journal.sqlite"]
    (project.out / "journal.sqlite").unlink()
    project.cli("merge", "out", code=3)
    assert {path: path.read_bytes() for path in journals} == journals
    project.run()
    assert not server.calls


def test_an_unreadable_reply_of_format_1_is_asked_for_again(project, server):
    shutil.copytree(STORED / "run-1", project.out)
    project.rows("é", "b", "d")
    sql(project.out, "UPDATE replies SET reply = substr(reply, 1, 9) WHERE reply LIKE '%<b>%'")
    project.run()
    assert (server.prompts, project.responses()) == (["b"], ["<é>", "<b>", "<d>"])


# Killed by the kernel, after more of the new table is written than SQLite keeps in memory.
KILLED_HALFWAY = """
import itertools, os, pathlib, sys
from pipeline.records import journal, journal_schema as schema
copy, count = schema.copy_entry, itertools.count()
schema.copy_entry = lambda *a: copy(*a) if next(count) < 700 else os.kill(os.getpid(), 9)
journal.Journal(pathlib.Path(sys.argv[1]))
"""


def test_a_migration_that_is_killed_halfway_loses_nothing(project, server):
    shutil.copytree(STORED / "run-1", project.out)
    rng = random.Random(0)
    replies = {b"%d" % n: Reply([Choice(rng.randbytes(20_000).hex())], 1, n) for n in range(900)}
    with closing(sqlite3.connect(project.out / "journal.sqlite")) as old, old:
        entries = ((key, json.dumps(reply)) for key, reply in replies.items())
        old.executemany("INSERT INTO replies VALUES (?, 0, 9, ?)", entries)
    size = (project.out / "journal.sqlite").stat().st_size
    killed = subprocess.run([sys.executable, "-c", KILLED_HALFWAY, project.out])
    assert killed.returncode == -signal.SIGKILL
    assert (project.out / "journal.sqlite-wal").stat().st_size > 10**6

    def found(kind):
        with closing(kind(project.out)) as journal:
            return {key: journal.find(key, 9) for key in replies}

    assert found(ReadOnlyJournal) == replies
    project.rows("é", "b", "d")
    assert "to format 2" in project.run()
    assert not server.calls
    assert found(Journal) == found(ReadOnlyJournal) == replies
    assert sql(project.out, "PRAGMA user_version") == [(2,)]
    assert (project.out / "journal.sqlite").stat().st_size < 0.6 * size

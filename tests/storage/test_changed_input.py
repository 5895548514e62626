"""An input that changes during a run gives its first rows or a stop, and never a mix."""

import gzip
import io
import json
import os
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import RunError
from pipeline.records.source import Source
from tests.support.project import wait_until
from tests.support.server import when

NOISE = [os.urandom(400).hex() for _ in range(2000)]


def content(ending, word, count=2000):
    texts = [word + noise for noise in NOISE[:count]]
    if ending == "parquet":
        pq.write_table(pa.table({"q": texts}), file := io.BytesIO(), row_group_size=100)
        return file.getvalue()
    if ending == "csv":
        return "\n".join(["q", *texts, ""]).encode()
    data = "".join(json.dumps({"q": text}) + "\n" for text in texts).encode()
    return gzip.compress(data, 1) if ending == "jsonl.gz" else data


def rewrite(path, ending):
    status = path.stat()
    with path.open("r+b") as file:
        file.write(content(ending, "new"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # as a copy that keeps times


def replace(path, ending):
    (other := path.with_name("other")).write_bytes(content(ending, "newer"))
    other.replace(path)


def append(path, ending):
    with path.open("ab") as file:
        file.write(content(ending, "new", 1))


def cut(path, ending):
    os.truncate(path, len(content(ending, "old", 1000)))


def read_until_stopped(source, change, after):
    assert source.scan().rows
    rows = source.values(None)
    seen = [next(rows) for _ in range(after)]
    change()
    with pytest.raises(RunError, match="has changed during the run"):
        seen.extend(rows)
    assert all(row["q"].startswith("old") for *_, row in seen)


@pytest.mark.parametrize("ending", ["jsonl", "jsonl.gz", "csv", "parquet"])
def test_a_local_file(tmp_path, ending):
    path = tmp_path / f"in.{ending}"
    cases = [(change, after) for change in (replace, append, cut) for after in (0, 10)]
    for change, after in [*cases, (rewrite, 10), (lambda path, _: path.unlink(), 0)]:
        path.write_bytes(content(ending, "old"))
        source = Source(str(path), tmp_path / "out", limit=1900)  # so it never sees the end
        read_until_stopped(source, lambda change=change: change(path, ending), after)


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_an_object(tmp_path, s3_here, ending):
    name = f"in.{ending}"
    for after, count in (0, 2000), (10, 2000), (10, 1):
        source = Source(s3_here.put(name, content(ending, "old")), tmp_path)
        read_until_stopped(
            source, lambda n=count: s3_here.put(name, content(ending, "new", n)), after
        )


def test_the_run_stops_with_1_and_the_next_one_buys_no_reply_again(project, server):
    path, gate = project.write("in.jsonl", content("jsonl", "old")), threading.Event()
    server.script = lambda call: when(gate, "reply")
    process = project.start("--concurrency=4")
    wait_until(lambda: server.calls)
    os.truncate(path, len(content("jsonl", "old", 400)))
    gate.set()
    assert "in.jsonl: it has changed during the run" in project.finish(process, code=1)
    assert not (project.out / "ask_post.jsonl").exists()
    project.run()
    assert len(project.read("ask_post")) == len(server.calls) == 400

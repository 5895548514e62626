"""Input and media in an S3 bucket."""

import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from pyarrow import feather

from pipeline.errors import ConfigError, RunError
from pipeline.records.source import Source
from tests.support.documents import docx, paragraph, pdf, written
from tests.support.storage import KEY, SECRET

READER = """
    def read(path):
        with open(path) as file:
            yield 1, {"q": file.read(), "source": str(path)}
"""


def lines(*texts):
    return "".join(json.dumps({"q": text}) + "\n" for text in texts).encode()


def table(write, *texts):
    write(pa.table({"q": texts}), file := io.BytesIO())
    return file.getvalue()


def values(location, tmp_path):
    return [row for *_, row in Source(str(location), tmp_path / "out").values(None)]


def test_every_format_and_folder_gives_the_rows_that_it_gives_on_disk(project, s3_here):
    files = {
        "rows/part-1.jsonl": lines("a"),
        "rows/part-2.jsonl.gz": gzip.compress(lines("b")),
        "rows/part-3.jsonl.zst": zstandard.compress(lines("c")),
        "rows/part-4.jsonl.xz": lzma.compress(lines("d")),
        "rows/part-5.json": b'[{"q": "e"}]',
        "rows/part-6.csv": b'q,r\n"f, g",1\n',
        "rows/part-10 #1 [x].parquet": table(pq.write_table, "h"),
        "rows/part-11.jsonl": b"",
        "rows/.hidden/x.jsonl": lines("no"),
        "rows/_SUCCESS": b"",
        "rows-old/x.jsonl": lines("no"),
        "hive/lang=en/0.feather": table(feather.write_feather, "i"),
        "card/README.md": b"---\r\nconfigs:\r\n- data_files: a.jsonl\r\n---\r\n",
        "card/a.jsonl": lines("j"),
        "card/b.jsonl": lines("no"),
        "docs/a.pdf": pdf(written("one"), written("two")),
        "docs/b.docx": docx(paragraph("three")),
        "docs/c.html": b"<p>four</p>",
        "docs/d.md": b"five",
    }
    for name, content in files.items():
        project.write(f"data/{name}", content)
    url, folder = s3_here.put_folder(project.path / "data", "data"), project.path / "data"
    counts = {"rows": 7, "rows/": 7, "rows/*.jsonl*": 4, "r*s/**/*.csv": 1, "hive": 1, "card": 1}
    for name, count in (counts | {"docs": 5, "rows/part-10 #1 [x].parquet": 1}).items():
        remote = json.dumps(values(f"{url}/{name}", project.path))
        local = values(f"{folder}/{name}", project.path)
        assert (json.loads(remote.replace(url, str(folder))), len(local)) == (local, count)


def test_a_large_file_is_streamed_and_a_broken_transfer_is_never_its_end(project, s3_here):
    content = lines(*(f"{n:0>1000}" for n in range(3000)))
    url = s3_here.put("in.jsonl", content)
    assert len(list(Source(url, project.out, limit=5).values(None))) == 5
    assert [span for method, _, span in s3_here.requests if method == "GET"] == ["bytes=0-524287"]

    for fault, cause in ("short", "the server sent"), (400, "the transfer failed"):
        faults = iter([None, fault])
        s3_here.fault = lambda method, key, faults=faults: method == "GET" and next(faults, None)
        with pytest.raises(RunError, match=cause):
            values(url, project.path)
    faults = iter([None, "drop"])  # which the driver tries again
    s3_here.fault = lambda method, key: method == "GET" and next(faults, None)
    assert len(values(url, project.path)) == 3000


def test_mistakes_are_named_and_no_key_is_shown(project, s3_here):
    url = s3_here.put("in.jsonl", lines("a"))
    for location, cause in {
        "s3://no-such-bucket/in.jsonl": "there is no bucket s3://no-such-bucket",
        f"{s3_here.url}/other/*.jsonl": "the input does not exist",
        f"s3://{KEY}:{SECRET}@bucket/in.jsonl": "has a password or a query",
        f"{url}?signature={SECRET}": "has a password or a query",
        f"simplecache::{url}": "chained URLs are not read",
        "s4://bucket/in.jsonl": "s4:// is not known",
    }.items():
        with pytest.raises(ConfigError, match=cause) as caught:
            values(location, project.path)
        assert SECRET not in str(caught.value)
    s3_here.fault = lambda method, key: 403
    with pytest.raises(ConfigError, match=r"access is refused .* Set AWS_ACCESS_KEY_ID") as caught:
        values(f"{s3_here.url}/*.jsonl", project.path)
    assert KEY not in str(caught.value)
    assert "stepmill push" in project.run("--save_dir", f"{s3_here.url}/out", code=2)


def test_a_missing_driver_or_credential_is_named(project, s3):
    url = s3.put("in.jsonl", lines("a"))
    del project.env["AWS_ACCESS_KEY_ID"], project.env["AWS_SECRET_ACCESS_KEY"]
    assert "Set AWS_ACCESS_KEY_ID" in project.run("--input_file", url, code=2)
    project.write("hide/sitecustomize.py", "import sys; sys.modules['s3fs'] = None")
    project.env["PYTHONPATH"] = f"{project.path}/hide:{project.env.get('PYTHONPATH', '')}"
    assert 'pip install ".[s3]"' in project.run("--input_file", url, code=2)


def test_an_outside_reader_gets_a_copy_and_parts_know_an_object_by_its_etag(project, server, s3):
    project.write("site/notes.py", READER)
    project.write("site/notes-1.dist-info/METADATA", "Name: notes\nVersion: 1\n")
    project.write("site/notes-1.dist-info/entry_points.txt", "[stepmill.readers]\nnote=notes:read")
    project.env["PYTHONPATH"] = f"{project.path}/site:{project.env.get('PYTHONPATH', '')}"
    first, _ = s3.put("in/a.note", b"one"), s3.put("in/b.note", b"two")
    flags = [f"--input_file={s3.url}/in", "base_config.parts=file", "--save_dir", "out"]
    project.run(*flags)
    assert project.column("parts/a/ask_post", "source") == [first]
    assert (server.take_prompts(), set(s3.take("GET"))) == (
        ["one", "two"],
        {"in/a.note", "in/b.note"},
    )
    s3.put("in/b.note", b"TWO")
    assert "of which 1 are finished" in project.run(*flags)
    assert (server.take_prompts(), set(s3.take("GET"))) == (["TWO"], {"in/b.note"})


def test_media_are_read_only_beneath_the_input_or_the_media_root(project, server, s3):
    red, blue = project.image("red.png"), project.image("blue.png", "blue")
    s3.put("set/img/1.png", red)
    s3.put("set/a.pdf", pdf(written("one")))
    s3.put("set-private/2.png", blue)
    good = ["img/1.png", f"{s3.url}/set/img/1.png", "a.pdf#page=1"]
    private = f"{s3.url}/set-private/2.png"
    outside = [private, f"{s3.url}/set/../set-private/2.png", "../set-private/2.png"]
    outside += [f"{s3.url}/set/x::{private}", f"simplecache::{private}"]
    rows = (json.dumps({"q": str(n), "image": name}) for n, name in enumerate(good + outside))
    flags = ["--input_file", s3.put("set/in.jsonl", "\n".join(rows).encode())]
    project.task("""
        ask:
          model_id_or_path: m
          prompt: "{q}"
          images: image
          pp_func: {pp_func.std.export: {chat: ask}}
    """)
    checked = project.cli("check", "task.yaml", *flags, "--endpoint", server.url, code=2)
    assert "5 of 8 media files can't be used" in checked
    assert "not beneath the input's folder" in project.run(*flags, code=3)
    assert [call.media()[0][1] for call in server.calls if call.prompt < "2"] == [red, red]
    first, second, page = (row["images"][0] for row in project.read("train"))
    assert first == second == good[1] and page.startswith(str(project.out / "media"))
    project.cli("report", "out")
    assert "data:image/webp" in (project.out / "report.html").read_text()
    assert not any("private" in key for _, key, _ in s3.requests)
    assert not any(SECRET.encode() in path.read_bytes() for path in project.out.glob("*.*"))

    server.take_prompts(), s3.take("GET")
    project.run(*flags, f"base_config.media_root={s3.url}/set-private", code=3)
    assert server.take_prompts() == ["3", "5"]
    assert "set/img/1.png" not in s3.take("GET")  # the journal knows its digest

import datetime
import decimal
import gzip
import hashlib
import json
import lzma

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from aiohttp import web

import pipeline
from pipeline.records.readers import read_good_rows

ROWS = [{"q": "a, b", "n": "1,5"}, {"q": 'say "hi"\nnow', "n": "007"}]
BODY = '"a, b"|"1,5"\n"say ""hi""\nnow"|007\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", ("q|n\n" + BODY).replace("|", ",")),
        ("a.CSV", "\ufeff" + ("q|n\n" + BODY).replace("|", ";").replace("\n", "\r\n")),
        ("a.csv", 'q;n\na, b;1,5\n"say ""hi""\nnow";007'),
        ("a.csv", "sep=|\nq|n\n" + BODY),
        ("a.tsv", ("q|n\n" + BODY).replace("|", "\t")),
        ("a.csv", ("q|n\n" + BODY).replace("|", "\t")),
        ("a.csv", ("My export|\n|\n\nq| n \n\n" + BODY + "|\n").replace("|", ",")),
        ("a.csv", 'Questions of 2026\nq,n,,\n"a, b","1,5",,\n"say ""hi""\nnow",007,,\n'),
    ],
)
def test_a_table_as_spreadsheets_save_it(project, name, text):
    assert list(read_good_rows(project.write(name, text.encode()))) == ROWS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('q\n"a, b"\nc; d\n', [{"q": "a, b"}, {"q": "c; d"}]),
        ("q\na, b\nc\n", [{"q": "a, b"}, {"q": "c"}]),
        (
            "q\nWell, why?\nSo, how?\nAnd, who?\n",
            [{"q": "Well, why?"}, {"q": "So, how?"}, {"q": "And, who?"}],
        ),
        (
            "q\n1,000?\n2,000?\nHi\n3,000?\n",
            [{"q": q} for q in ("1,000?", "2,000?", "Hi", "3,000?")],
        ),
        ("n,q\n1,    return x\n", [{"n": "1", "q": "    return x"}]),
        ('n, q\n1, "a, b"\n', [{"n": "1", "q": "a, b"}]),
        (",q\n0,a\n1,b\n", [{"column_1": "0", "q": "a"}, {"column_1": "1", "q": "b"}]),
        ("q,n\na\nb,\n", [{"q": "a", "n": ""}, {"q": "b", "n": ""}]),
        ("q,n\n", []),
        ("", []),
    ],
)
def test_narrow_and_ragged_tables(project, text, expected):
    assert list(read_good_rows(project.write("a.csv", text))) == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", b"q,n\na,1\nb,2\nc,d,3\n", "a.csv:4: the row has 3 cells, but the header has 2"),
        ("a.csv", b'q,n\na,1\n"b,2\nc,3\n', "a.csv:3: a cell that starts with a quote must end"),
        ("a.csv", b"q,q\na,1\n", 'a.csv:1: the header has 2 columns named "q"'),
        ("a.csv", b"q,n\ncaf\xe9,1\n", "a.csv:2: the text is not UTF-8"),
        ("a.csv", b"q,a\nx,1,k,l\ny,2,m,n\nz,3,o,p\n", "a.csv:2: the row has 4 cells"),
        ("a.tsv", b'n\tq\n1\t"open\n2\tmid\n3\t5"\n', "a.tsv:2: a quote opens here"),
        ("a.xlsx", b"PK", 'Save the sheet as "CSV UTF-8"'),
        ("a.parquet", b"PAR1", "not a whole Parquet file"),
        (
            "a.jsonl.gz",
            gzip.compress(b'{"q": 1}\n' * 99, mtime=0)[:-20],
            "a.jsonl.gz: the file can't be read",
        ),
    ],
)
def test_a_bad_file_is_named(project, name, content, expected):
    project.write(name, content)
    assert expected in project.run("--input_file", name, code=2)


def test_a_header_answers_in_any_letter_case(project, server):
    project.image("a.png")
    project.write("a.csv", "Q,Image File\nhello,a.png\n")
    project.run("--input_file", "a.csv", "ask.images=image_file")
    assert [(call.prompt, len(call.media())) for call in server.calls] == [("hello", 1)]


@pytest.mark.parametrize("location", ["parts/*", "parts"])
def test_compressed_shards_are_read_in_their_natural_order(project, location):
    project.write("parts/part-10.csv.gz", gzip.compress(b"q\nc\n"))
    project.write("parts/part-2.jsonl.zst", pa.compress(b'{"q": "b"}', "zstd", asbytes=True))
    project.write("parts/part-1.json", '[{"q": "a"}]')
    project.run("--input_file", location)
    assert project.column("ask_post") == ["a", "b", "c"]


def test_a_folder_of_images_that_holds_the_run_folder(project, server):
    for name in ("b.PNG", "sub/a.jpg", ".hidden/c.png", "out/media/d.png", "e.png"):
        project.image(name)
    for _ in range(2):
        project.cli(
            "run", "caption_gen", "--input_file", ".", "--save_dir", "out", "--endpoint", server.url
        )
        assert [row["image"] for row in project.read("final_caption_gen")] == [
            "b.PNG",
            "e.png",
            "sub/a.jpg",
        ]


def test_parquet_with_images_inside(project, server):
    image = project.image("a.png")
    features = datasets.Features({"q": datasets.Value("string"), "image": datasets.Image()})
    columns = {"q": ["a", "b"], "image": [{"bytes": image, "path": "a.png"}] * 2}
    table = datasets.Dataset.from_dict(columns, features).data.table
    table = table.append_column("day", [[datetime.date(2026, 1, 2)] * 2])
    pq.write_table(
        table.append_column("price", [[decimal.Decimal("1.10")] * 2]), project.path / "a.parquet"
    )
    project.run("--input_file", "a.parquet", "ask.images=image")
    (stored,) = (project.out / "media").iterdir()
    data = {"q": "a", "image": f"media/{stored.name}", "day": "2026-01-02", "price": "1.10"}
    assert project.read("ask_post")[0]["user_data"] == {**data, "id": "000000000000"}
    assert server.calls[0].media() == [("image/png", image)]


def test_a_path_with_a_size_is_no_stored_image(tmp_path):
    rows = [{"file": {"path": "a.txt", "bytes": 12}}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert list(read_good_rows(tmp_path / "a.parquet")) == rows


def test_a_data_set_on_the_hub(project, server):
    files = {
        f"data/{name}.jsonl": json.dumps({"q": name}).encode()
        for name in ("test-0", "train-0", "train-1")
    }

    async def tree(request):
        return web.json_response(
            [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]
        )

    async def download(request):
        body = files["data/" + request.path.rpartition("/")[2]]
        return web.Response(
            body=body, headers={"ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": "a" * 40}
        )

    server.files["/api/datasets/org/set/tree/main"] = tree
    server.files |= {f"/datasets/org/set/resolve/main/{name}": download for name in files}
    project.env |= {"HF_ENDPOINT": server.root, "HF_HOME": str(project.path / "hf")}
    output = project.run("--input_file", "hf://datasets/org/set", code=2)
    assert "hf://datasets/org/set/data/train-*.jsonl" in output
    project.run("--input_file", "hf://datasets/org/set/data/train-*.jsonl")
    assert project.column("ask_post") == ["train-0", "train-1"]
    assert "can't be fetched" in project.run("--input_file", "hf://org/other", code=2)


def test_a_list_of_dicts_from_python_is_left_as_it_was(project, server, monkeypatch):
    monkeypatch.chdir(project.path)
    rows = [{"q": "a"}, {"q": "b"}]
    pipeline.run("task.yaml", input_file=rows, endpoint=server.url)
    assert (project.responses(), rows) == (["<a>", "<b>"], [{"q": "a"}, {"q": "b"}])
    with pytest.raises(pipeline.ConfigError, match="<rows>:2: a row must be an object"):
        pipeline.run("task.yaml", input_file=[{"q": "a"}, "b"], endpoint=server.url)


def test_a_shard_does_not_get_the_images_beside_another(project, server):
    for folder in "ab":
        project.image(f"data/{folder}/0.png")
        project.write(f"data/{folder}/rows.jsonl", json.dumps({"q": folder, "i": "0.png"}))
    assert "no such file" in project.run(
        "--input_file", "data/*/rows.jsonl", "ask.images=i", code=3
    )
    assert not server.calls


def test_a_run_folder_is_no_input(project):
    project.run()
    assert "is a run folder" in project.run("--input_file", "out", "--save_dir", "next", code=2)


def test_xz_is_read_and_a_cut_one_is_refused(project):
    data = lzma.compress(b'{"q": "a"}\n{"q": "b"}\n')
    project.write("in.jsonl.xz", data)
    project.run("--input_file", "in.jsonl.xz")
    assert project.column("ask_post") == ["a", "b"]
    project.write("in.jsonl.xz", data[:-20])
    assert "in.jsonl.xz: the file can't be read" in project.run("--input_file=in.jsonl.xz", code=2)

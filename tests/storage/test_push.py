"""`stepmill push`, to an S3 server and to a mock of the hub."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from pipeline.errors import ConfigError, RunError
from pipeline.records.source import Source
from pipeline.runner.push.sync import push
from tests.support.storage import Hub

NOTE = ".stepmill-push.json"
TASK = """
    ask:
      model_id_or_path: m
      prompt: "{q}"
      images: image
      pp_func: {pp_func.std.export: {chat: ask, columns: [note]}}
"""


@pytest.fixture
def pictured(project):
    """A task that exports rows with images. `note` holds the path of a file that is no medium."""
    note = str(project.write("private.txt", "not to be sent"))
    for colour in "red", "blue", "green":
        project.image(f"{colour}.png", colour)

    def write_rows(*colours):
        project.rows(*({"q": name, "image": f"{name}.png", "note": note} for name in colours))

    project.task(TASK)
    return write_rows


def images(files):
    exports = [files[name] for name in sorted(files) if name.endswith("train.jsonl")]
    return [files[json.loads(line)["images"][0]] for file in exports for line in file.splitlines()]


def originals(project, *colours):
    return [(project.path / f"{colour}.png").read_bytes() for colour in colours]


def test_a_broken_push_goes_on_and_leaves_nothing_of_an_earlier_run(project, pictured, s3_here):
    s3, url = s3_here, f"{s3_here.url}/set"
    pictured("red", "blue", "green")
    project.run("base_config.parts=1", "--save_dir", "out")
    assert push(project.out, url, public=False) == (10, 10)
    files = s3.files("set")
    assert images(files) == originals(project, "red", "blue", "green")
    assert files["README.md"] == (project.out / "README.md").read_bytes()
    assert b"not to be sent" not in files.values()
    assert Source(url, project.out).scan().rows == 3
    s3.take("PUT")
    assert push(project.out, url, public=False) == (0, 10) and not s3.take("PUT")

    pictured("green", "red")
    project.run("base_config.parts=1", "--save_dir", "out")
    s3.fault = lambda method, key: method == "PUT" and key.endswith("01/train.jsonl") and 400
    with pytest.raises(RunError, match="the transfer failed"):
        push(project.out, url, public=False)
    assert images(s3.files("set")) == originals(project, "green")
    assert b"has not finished" in s3.files("set")["README.md"]
    with pytest.raises(ConfigError, match="the push to it has not finished"):
        Source(url, project.out).scan()
    s3.fault = lambda method, key: None
    assert push(project.out, url, public=False) == (2, 7)
    assert images(files := s3.files("set")) == originals(project, "green", "red")
    assert len(files) == 8


def test_what_is_not_a_whole_result_is_refused_and_parquet_keeps_its_media(project, pictured):
    url = (target := project.path / "copy").as_uri()
    project.task()
    project.run()
    assert "has exported no row" in project.cli("push", "out", url, code=2)
    project.task(TASK.replace("chat: ask", "chat: ask, file: train.parquet"))
    pictured("red", "blue")
    project.run()
    assert "is no URL" in project.cli("push", "out", "copy", code=2)
    project.write("copy/README.md", "mine")
    assert "README.md that no push wrote" in project.cli("push", "out", url, code=2)
    project.write(f"copy/{NOTE}", (Path(__file__).parent / "stored/push-1.json").read_bytes())
    project.write("copy/old.jsonl", "{}\n"), project.write("copy/notes.txt", "mine")
    assert "5 files, 5 of them sent" in project.cli("push", "out", url)
    assert (target / "notes.txt").exists() and not (target / "old.jsonl").exists()
    rows = pq.read_table(target / "train.parquet").to_pylist()
    assert not any(row["images"][0].startswith("/") for row in rows)
    pushed = [(target / row["images"][0]).read_bytes() for row in rows]
    assert pushed == originals(project, "red", "blue")

    (project.path / "red.png").unlink()
    assert "red.png\" can't be sent" in project.cli("push", "out", url, code=2)
    pq.write_table(pq.read_table(project.out / "train.parquet")[1:], project.out / "train.parquet")
    assert "has 1 rows, and the run wrote 2" in project.cli("push", "out", url, code=2)
    project.write("out/run.json", json.dumps(project.report() | {"status": "running"}))
    assert "the run has not finished" in project.cli("push", "out", url, code=2)


def test_the_hub(project, pictured, request):
    request.addfinalizer((hub := Hub()).stop)
    pictured("red", "blue")
    project.run()
    command = ["push", "out", "hf://datasets/org/set"]
    project.env |= {"HF_ENDPOINT": hub.root, "HF_HOME": str(project.path / "hf")}
    project.env |= {"HF_TOKEN": "hf_another_dummy", "HF_HUB_DISABLE_TELEMETRY": "1"}
    assert "Set HF_TOKEN" in project.cli(*command, code=2)
    project.env["HF_TOKEN"], hub.refuse = hub.TOKEN, lambda paths: "train.jsonl" in paths
    assert hub.TOKEN not in project.cli(*command, code=1)
    assert hub.private and b"has not finished" in hub.stored["README.md"]
    hub.refuse = lambda paths: False
    project.cli(*command)
    assert images(hub.stored) == originals(project, "red", "blue")
    assert json.loads(hub.stored[NOTE])["finished"]

    hub.private = False
    assert "add --public" in project.cli(*command, code=2)
    project.write("out/train.jsonl", b"{}\n{}\n")
    project.cli(*command, "--public")
    assert set(hub.stored) == {NOTE, "README.md", "dataset_info.json", "train.jsonl"}

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pipeline.agents.embedder import DEFAULT_EMBEDDER
from pipeline.agents.search.build import build_index
from pipeline.agents.search.index import Index
from pipeline.errors import ConfigError, RunError
from tests.support.documents import DRAWN, docx, paragraph, pdf, written

FILLER = "Nothing of note happened on that day. " * 200
FILES = {
    "sub/light.HTML": '<meta charset="windows-1252"><title>Lighthouses</title><nav>menu</nav>'
    "<script>hidden()</script><p>The ph<b>are</b> has a caf\xe9.</p><p>Second</p>".encode("cp1252"),
    "notes.md": b"\xef\xbb\xbf# Tide notes\r\n\r\nSee [the table](https://a.example/unseen).",
    "long.txt": f"{FILLER}The keeper climbed 219 steps. {FILLER}".encode(),
    "zh.txt": "长城很长。中国的首都是北京，人口很多。Python语言".encode(),
    "ru.txt": "Москва стоит на реке".encode(),
    "hi.txt": "दिल्ली भारत की राजधानी है".encode(),
    ".git/secret.txt": b"keeper",
    "photo.png": b"keeper",
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd ?#% name")
    for name, data in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    assert build_index(folder, folder / "index.db") == (6, 6, 0)
    return Index(folder / "index.db")


@pytest.mark.parametrize(
    ("query", "title", "url", "passage"),
    [
        ("cafe phare", "Lighthouses", "sub/light.HTML", "The phare has a café.\nSecond"),
        ("lighthouse", "Lighthouses", "sub/light.HTML", "The phare has a café."),
        ("tables", "Tide notes", "notes.md", "See the table."),
        ("How many steps did the keeper climb?", "long", "long.txt", "The keeper climbed 219"),
        ("首都在哪里", "zh", "zh.txt", "中国的首都是北京，人口很多。"),
        ("python", "zh", "zh.txt", "Python语言"),
        ("москва", "ru", "ru.txt", "Москва стоит"),
        ("राजधानी", "hi", "hi.txt", "दिल्ली"),
        ('keeper" NOT title: (steps* ^', "long", "long.txt", "The keeper"),
    ],
)
def test_a_result_is_a_title_a_path_and_the_best_passage(index, query, title, url, passage):
    result = index.search(query, 5, 60)[0]
    assert (result["site_name"], result["url"]) == (title, url)
    assert passage in result["text_content"] and len(result["text_content"]) <= 60


def test_markup_is_not_found(index):
    assert index.search("menu hidden unseen script", 5, 400) == []


@given(st.text(st.characters() | st.sampled_from('"*():^+- ')), st.integers(1, 50))
@example("_ \u0300 AND OR NEAR \ud800 \0 keeper", 1)
@example("keeper " + " ".join(map(str, range(5000))), 5)
def test_any_text_is_a_query(index, query, size):
    assert all(len(result["text_content"]) <= size for result in index.search(query, 5, size))


def test_an_update_touches_only_what_changed(project):
    rows = [{"title": word, "text": f"about {word}"} for word in ("ants", "bees", "cats")]
    project.rows(*rows)
    assert "index.db: 3 documents (3 added, 0 removed)" in project.cli("query", "index", "in.jsonl")
    index, source = Index(project.path / "index.db"), project.path / "in.jsonl"
    version = index.version()
    project.rows(*reversed(rows))
    assert build_index(source, index.path) == (3, 0, 0) and index.version() == version

    project.rows(rows[0], {"title": "bees", "text": "honey", "url": "https://a.example/bees"})
    assert build_index(source, index.path) == (2, 1, 2) and index.version() != version
    assert [hit["url"] for hit in index.search("cats honey", 5, 9)] == ["https://a.example/bees"]

    version = index.version()
    project.write("in.jsonl", json.dumps(rows[2]) + '\n{"body": "x"}\n')
    assert 'in.jsonl:2: the row has no "text"' in project.cli("query", "index", "in.jsonl", code=2)
    assert index.version() == version and index.search("cats", 5, 9) == []
    assert [path.name for path in project.path.glob("index.db*")] == ["index.db"]


def test_bad_sources_and_foreign_files_are_refused(project):
    new, docs = project.path / "new.db", project.path / "docs"
    with pytest.raises(ConfigError, match="no such folder"):
        build_index(docs, new)
    project.write("docs/old.txt", b"fine\ncaf\xe9")
    output = project.cli("query", "index", "docs", "--out", "new.db", code=2)
    assert "old.txt:2: left out" in output and "no text to index" in output
    assert not new.exists()

    project.write("docs/a.txt", "text")
    with closing(sqlite3.connect(project.path / "other.db")) as db:
        db.execute("CREATE TABLE precious (x)")
    for path in (project.path / "other.db", project.path / "in.jsonl"):
        before = path.read_bytes()
        with pytest.raises(ConfigError, match="was left as it is"):
            build_index(docs, path)
        with pytest.raises(RunError, match="can't be searched"):
            Index(path).version()
        assert path.read_bytes() == before

    build_index(docs, new)
    with closing(sqlite3.connect(new)) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(ConfigError, match="format 3, from a newer Stepmill"):
        Index(new).search("text", 1, 1)


@pytest.mark.parametrize(("stored", "removed"), [("index-1.db", 0), ("index-2.db", 1)])
def test_a_stored_index_answers_and_can_be_updated(tmp_path, stored, removed):
    index = Index(Path(shutil.copy(Path(__file__).with_name("stored") / stored, tmp_path)))
    (result,) = index.search("leaves", 5, 60)
    assert result["site_name"] == "Tea" and "leaves" in index.page(result["url"])
    (tmp_path / "docs.jsonl").write_text('{"title": "Salt", "text": "Salt comes from the sea."}')
    assert build_index(tmp_path / "docs.jsonl", index.path) == (1, 1, removed)
    assert [result["site_name"] for result in index.search("leaves sea", 5, 60)] == ["Salt"]


MANUAL = f"""<title>Settings</title><p>Banner</p><div><main><h1>Settings</h1>
<ul>{"<li><a href=x>work_mem default</a>" * 4}</ul><h2>Memory</h2>
<dl><dt><code>maintenance_work_mem</code><dd>The default is 64 MB. It may exceed work_mem.
<dt><code>work_mem</code><dt>sort_mem<dd><p>{FILLER[:760]}<p>The default is 4 MB.</dl>
<div class=note><h3>Note</h3>Restart.</div><p>Then <b>__init__</b> runs.<pre># comment</pre>
<h2>Empty</h2><h2>Limits</h2><table><tr><th>Item<th>Most<th>Remark
<tr><td>columns<td>1,600<td><tr><td>keys<td>32<td>a|b</table>
<table><tr><td>red<td>1<tr><td>blue<td>2</table>
<p>Removed.</p><ul>{"<li><a href=x>f</a>" * 4}</ul></main></div>"""


def test_passages_follow_headings_definitions_and_tables(project):
    project.write("docs/a.html", MANUAL)
    project.write("docs/b.html", "<title>1. Tea</title><h1>1.&nbsp;Tea</h1><p>Brew it.")
    output = project.cli("query", "index", "docs")
    assert "contents, and left out of 1 of the documents read, as in a.html." in output
    index = Index(project.path / "index.db")
    assert index.search("brew", 1, 100)[0]["text_content"] == "Brew it."  # the title is beside it
    first, second = (hit["text_content"] for hit in index.search("work_mem default", 2, 100))
    assert first.startswith("work_mem, sort_mem\n") and first.endswith("The default is 4 MB.")
    assert second.startswith("maintenance_work_mem\nThe default is 64 MB.")
    (row,) = index.search("keys", 5, 100)
    assert row["text_content"] == "Limits\nItem: keys | Most: 32 | Remark: a|b"
    words = """# Settings > Memory > maintenance_work_mem The default is 64 MB.
        It may exceed work_mem. # Settings > Memory > work_mem, sort_mem ... The default is 4 MB.
        # Settings > Memory Note Restart. Then __init__ runs. # comment # Settings > Empty
        # Settings > Limits Item: columns | Most: 1,600 Item: keys | Most: 32 | Remark: a|b
        red | 1 blue | 2 Removed. - f - f - f - f"""
    assert index.page("a.html").replace(FILLER[:759], "...").split() == words.split()


def test_every_file_of_a_folder_is_indexed_or_named(project):
    project.write("docs/a.pdf", pdf(written("Cover"), written("Otters float."), DRAWN))
    project.write("docs/b.docx", docx(paragraph("Diet", "Heading1") + paragraph("Otters eat.")))
    project.write("docs/c.txt", '{"note": "otters sleep"}\n{"note": "too"}\n')
    project.write("docs/links.html", f"<ul>{'<li><a href=x>otters</a>' * 4}</ul>")
    for name in ("cut.pdf", "slides.pptx", "rows.jsonl", ".hidden.md"):
        project.write(f"docs/{name}", "otters")
    output = project.cli("query", "index", "docs")
    assert "3 documents" in output and "not: 1 hidden, 1 .jsonl, 1 .pptx." in output
    assert "cut.pdf:1: left out" in output and "have no text: 3" in output
    assert "links.html:1: left out: the page has only lists of links" in output
    found = Index(project.path / "index.db").search("otters", 5, 400)
    assert {hit["url"]: hit["text_content"] for hit in found} == {
        "a.pdf": "Page 2\nOtters float.",
        "b.docx": "Diet\nOtters eat.",
        "c.txt": '{"note": "otters sleep"}\n{"note": "too"}',
    }


@pytest.mark.model
@pytest.mark.xdist_group("models")
def test_embeddings_find_a_passage_that_shares_no_word_and_follow_updates(project):
    texts = {"a": "The physician prescribed antibiotics.", "b": "Tides follow the moon."}
    source, index = project.path / "in.jsonl", Index(project.path / "index.db")
    project.rows(*({"id": name, "text": text} for name, text in texts.items()))
    build_index(source, index.path)
    version = index.version()
    assert index.search("doctor medicine", 1, 99) == []
    build_index(source, index.path, DEFAULT_EMBEDDER)
    assert index.search("doctor medicine", 1, 99)[0]["url"] == "a" and index.version() != version
    project.rows({"id": "b", "text": texts["b"]}, {"id": "c", "text": "A puppy barked."})
    build_index(source, index.path)
    assert [hit["url"] for hit in index.search("dog", 5, 99)] == ["c", "b"]

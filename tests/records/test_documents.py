import io
import json

import pytest
from PIL import Image

from pipeline.records.readers.html_markdown import to_markdown
from tests.support.documents import BLANK, DRAWN, docx, paragraph, pdf, written

PAGE = """<html><head><meta charset="windows-1252"><title>t</title><script>x()</script></head>
<body><nav>Home</nav><h1>Caf\xe9</h1><p>10<sup>2</sup> is
<a href="x">a_b</a> &lt;image&gt;</p><pre>if a:\n    b</pre></body></html>"""
TABLE = "<w:tbl>{}</w:tbl>".format(
    "".join(f"<w:tr><w:tc>{paragraph(cell)}</w:tc></w:tr>" for cell in ("Size", "3"))
)


@pytest.fixture
def project(project):
    project.task('ask: {model_id_or_path: m, prompt: "{text}"}')
    return project


def test_a_folder_of_documents_gives_a_row_for_each_file_or_page(project):
    project.write("d/a.md", b"\xef\xbb\xbf# A\r\n\r\n```json\r\n{}\r\n```\r\n")
    project.write("d/b.TXT", "{braces} stay")
    project.write("d/c.html", PAGE.encode("cp1252"))
    project.write("d/d.docx", docx(paragraph("Title", "Heading1") + paragraph("Body") + TABLE))
    project.write("d/~$d.docx", b"Word's lock")
    project.write("d/e.pdf", pdf(written("One\nline two"), BLANK, written("Three")))
    project.write("d/f.pptx", b"PK")
    output = project.run("--input_file", "d")
    assert "(1 .pptx)" in output and "blank pages give no row: 2" in output
    rows = [record["user_data"] for record in project.read("ask_post")]
    assert [(row["source"], row.get("page"), row["text"]) for row in rows] == [
        ("d/a.md", None, "# A\n\n```json\n{}\n```\n"),
        ("d/b.TXT", None, "{braces} stay"),
        ("d/c.html", None, "# Café\n\n10<sup>2</sup> is a_b <image>\n\n```\nif a:\n    b\n```"),
        ("d/d.docx", None, "# Title\n\nBody\n\n| Size |\n| --- |\n| 3 |"),
        ("d/e.pdf", 1, "One\nline two"),
        ("d/e.pdf", 3, "Three"),
    ]


def test_a_page_reads_as_a_browser_shows_it(project):
    pages = {
        "<table><tr><th>k<th>v<tr><td rowspan=2>a|b<td>1<tr><td>2</table>": (
            "| k | v |\n| --- | --- |\n| a\\|b | 1 |\n| a\\|b | 2 |"
        ),
        "<table><tr><td><h1>Layout</h1><pre>a\n  b</pre></table>": "# Layout\n\n```\na\n  b\n```",
        "<header>a</header><main>b</main><p style='DISPLAY: none'>c</p>": "a\n\nb",
        "<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>": "(1)/(2)",
        "<math alttext='x^2'><mi>x</mi><mn>2</mn></math>": "$x^2$",
        "<ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp></ruby>": "漢(kan)",
        "<head><title/></head><p>a</p><script src='x'/><p>b</p>": "a\n\nb",
        "<pre>```\nx\n```</pre>": "````\n```\nx\n```\n````",
    }
    for number, html in enumerate(pages):
        project.write(f"d/{number}.html", html.encode())
    project.run("--input_file", "d")
    assert project.column("ask_post", "text") == list(pages.values())


def test_prose_about_json_is_a_document(project):
    texts = ['{"a": 1} is JSON.\nSo is 2.\nAnd more.', "Rows:\n```\n" + '{"a": 1}\n' * 5 + "```"]
    for number, text in enumerate(texts):
        project.write(f"d/{number}.md", text)
    project.run("--input_file", "d")
    assert project.column("ask_post", "text") == texts
    project.write("a.pptx", b"PK\3\4\0")
    assert ".pptx files are not read" in project.run("--input_file", "a.pptx", code=2)


def test_documents_do_not_change_what_a_folder_or_a_file_of_rows_means(project):
    project.write("d/rows.jsonl", '{"text": "row"}')
    project.write("d/a.pdf", pdf(written("page")))
    project.write("d/b.md", "note")
    project.write("rows.txt", '{"text": "a"}\n{"text": "b"}\n')
    assert "the rows are its data files" in project.run("--input_file", "d")
    assert project.column("ask_post", "text") == ["row"]
    project.run("--input_file", "rows.txt")
    assert project.column("ask_post", "text") == ["a", "b"]
    assert "matches both rows" in project.run("--input_file", "d/*", code=2)


def test_lines_keep_their_order_however_a_page_and_its_text_are_turned(project):
    text = "first line\nsecond\nthird one"
    turns = "1 0 0 1 99 -90", "0 1 -1 0 290 50", "-1 0 0 -1 200 290", "0 -1 1 0 -90 150"
    pages = [f"{turn} cm {written(text)}" for turn in turns]
    for rotate in (0, 90, 180, 270):
        project.write(f"d/{rotate}.pdf", pdf(*pages, rotate=rotate))
    project.run("--input_file", "d")
    assert project.column("ask_post", "text") == [text] * 16


def test_a_scanned_page_fails_a_step_that_reads_its_text(project, server):
    project.write("a.pdf", pdf(written("One"), DRAWN))
    assert "scanned or drawn pages have no text: 2" in project.run("--input_file=a.pdf", code=3)
    assert (server.prompts, project.column("ask_failed", "page")) == (["One"], [2])


def test_a_step_gets_a_pages_picture_when_it_asks(project, server):
    project.write("a.pdf", pdf(written("One"), DRAWN))
    arguments = "--input_file=a.pdf", "ask.images=image", "ask.prompt=page {page}"
    project.run(*arguments)
    pictures = {c.prompt: Image.open(io.BytesIO(c.media()[0][1])) for c in server.calls}
    assert {picture.size for picture in pictures.values()} == {(600, 400)}
    assert [pictures[f"page {n}"].getpixel((300, 200)) for n in (1, 2)] == [
        (255, 255, 255),
        (255, 0, 0),
    ]
    server.take_prompts()
    project.run(*arguments)
    assert not server.calls
    project.cli("report", "out")
    assert (project.out / "report.html").read_text().count("data:image/webp") == 2 * 2  # and large


def test_a_document_that_cannot_be_read_is_named_with_its_cause(project, server):
    files = {
        "locked.pdf": (pdf(written("x"), encrypted=True), "encrypted"),
        "cut.pdf": (pdf(written("x"))[:90], "damaged or cut off"),
        "empty.pdf": (b"", "damaged or cut off"),
        "blank.pdf": (pdf(BLANK), "no text and no pictures"),
        "locked.docx": (b"\xd0\xcf\x11\xe0" + bytes(99), "encrypted"),
        "cut.docx": (docx(paragraph("x"))[:-40], "damaged"),
        "pictures.docx": (docx(paragraph("")), "has no text"),
        "app.html": (b"<script>draw()</script>", "has no text"),
        "latin.txt": (b"one\ncaf\xe9", "not UTF-8"),
        "wide.md": ("text".encode("utf-16"), "not UTF-8"),
    }
    for name, (content, _) in files.items():
        project.write(f"d/{name}", content)
    project.write("d/good.md", "good")
    assert "d/locked.pdf:1: the PDF is encrypted" in project.run("--input_file=d", code=2)
    assert not server.calls
    project.run("--input_file=d", "base_config.on_bad_line=skip")
    errors = {bad["file"]: json.dumps(bad) for bad in project.read("bad_lines")}
    assert [name for name, (_, cause) in files.items() if cause not in errors[f"d/{name}"]] == []
    assert server.prompts == ["good"]


def test_an_export_has_a_pages_picture_only_if_the_step_sent_it(project):
    project.write("a.pdf", pdf(written("One"), DRAWN))
    project.task("""
        ask:
          model_id_or_path: m
          prompt: "page {page}"
          pp_func: {pp_func.std.export: {prompt: source}}
    """)
    project.run("--input_file=a.pdf")
    assert [list(line) for line in project.read("train")] == [["messages"]] * 2
    project.run("--input_file=a.pdf", "ask.images=image")
    pictures = [Image.open(line["images"][0]) for line in project.read("train")]
    assert [picture.getpixel((300, 200)) for picture in pictures] == [(255,) * 3, (255, 0, 0)]


def test_html_keeps_a_power_in_code_and_a_collapsed_section():
    html = "<p><code>10<sup>2</sup></code></p><p hidden=until-found>More</p><p hidden>No</p>"
    assert to_markdown(html) == "`10^2`\n\nMore"

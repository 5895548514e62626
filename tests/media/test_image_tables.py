"""Images that a table names: several columns, empty cells, and labels to measure against."""

import pytest

from pipeline import Row
from pp_func import verify

LOOK = "ask: {model_id_or_path: m, prompt: What is it, images: %s, pp_func: [%s]}"


def test_an_empty_cell_is_warned_of_and_the_remedy_drops_its_row(project):
    project.image("a.png")
    project.rows({"image": "a.png"}, {"image": ""})
    project.task(LOOK % ("image", ""))
    assert 'asks without images for the rows whose "image" is empty' in project.run()
    project.task("has: {pp_func: {pp_func.std.keep: {field: image}}}\n" + LOOK % ("image", ""))
    assert "asks without" not in project.run()
    assert project.column("ask_post", "image") == ["a.png"]


def test_several_columns_of_images_get_remedies_that_work(project):
    project.image("a.png")
    project.rows({"a": "a.png", "b": "a.png"}, {"a": "a.png", "b": None})
    project.task(LOOK % ("[a, b]", ""))
    assert 'pp_func.std.set: {fields: {images: "[a, b]"}}' in project.run(code=2)
    task = 'join: {pp_func: {pp_func.std.set: {fields: {images: "%s"}}}}\n' + LOOK % ("images", "")
    project.task(task % "[a, b]")
    assert "[x for x in LIST if x]" in project.run(code=3)
    project.task(task % "[x for x in [a, b] if x]")
    project.run()
    assert project.column("ask_post", "images") == [["a.png", "a.png"], ["a.png"]]


def test_a_folder_with_metadata_is_measured_against_its_labels(project, server):
    server.script = lambda call: "**Cat**."
    project.write("d/metadata.csv", "file_name,label\na.png,cat\nb.png,dog\n")
    project.image("d/a.png")
    project.image("d/b.png", "blue")
    project.task(LOOK % ("image", "pp_func.std.export"))
    printed = project.run("--input_file", "d", code=3)
    assert "read d/metadata.csv, and give the step `images: file_name`" in printed
    assert "Give std.export the question's field as `prompt`" in printed
    project.task(LOOK % ("file_name", "{pp_func.std.measure: {gold: label}}"))
    project.run("--input_file", "d/metadata.csv")
    [measures] = project.counts("ask", "measures")
    assert measures["ask"]["confusion"] == {"cat": {"cat": 1}, "dog": {"cat": 1}}


@pytest.mark.parametrize(
    ("text", "gold", "expected"),
    [
        ("**Screen shot**.", "screen shot", True),
        ("`photo`", "photo", True),
        ("*a*", "*a*", True),
        ("**photo** or **chart**", "photo", False),
        ("**kwargs", "kwargs", False),
    ],
)
def test_match_reads_a_label_inside_emphasis(text, gold, expected):
    assert verify.match(text, Row({"a": gold}), gold="a") is expected

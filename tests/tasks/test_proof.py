"""The tasks of examples/proof, with a scripted model. This says nothing of the proof's result."""

import datetime
import json
import runpy
import sys

from tests.support.project import REPO
from tests.support.server import completion


def test_the_proof_checks_its_data_and_holds_its_test_rows_out(project, server, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    proof = runpy.run_path(str(REPO / "examples/proof/prove.py"))
    dates = proof["make_dates"](30)
    gold = {row["written"]: row["iso"] for row in dates}
    for written, iso in gold.items():
        day = datetime.date.fromisoformat(iso)
        forms = ("%B %-d, %Y", "%-d %b %Y", "%-d.%-m.%Y", "%-m/%-d/%Y")
        assert written in map(day.strftime, forms)
    wrong = {row["written"] for row in dates[::2]}
    server.script = lambda call: "1999" if call.prompt in wrong else gold[call.prompt]

    sets = proof["make_data"](project.out, 20, 10, endpoint=server.url)
    assert server.prompts == sorted(row["written"] for row in dates[10:])
    assert not [c for c in server.calls if gold[c.prompt] in json.dumps(c.body)]
    system = server.calls[0].body["messages"][0]
    for name, rows in (("checked", dates[11::2]), ("unchecked", dates[10:20])):
        assert [row["messages"] for row in sets[name]] == [
            [
                system,
                {"role": "user", "content": written},
                {"role": "assistant", "content": "1999" if written in wrong else gold[written]},
            ]
            for written in (row["written"] for row in rows)
        ]

    server.take_prompts()
    server.script = lambda call: (
        "" if call.prompt in wrong else completion(f"It is {gold[call.prompt]} an", finish="length")
    )
    line = proof["measure"](project.out, "base", "m", endpoint=server.url)
    assert line.endswith("50.0%  (23.7% to 76.3%) of 10")
    assert server.prompts == sorted(row["written"] for row in dates[:10])
    assert [len(c.body["messages"]) for c in server.calls] == [2] * 10
    assert server.calls[0].body["messages"][0] == system

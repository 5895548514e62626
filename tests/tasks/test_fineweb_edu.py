import re

from tests.labels.support import with_logprobs
from tests.support.project import REPO


def test_the_texts_that_score_three_are_kept(project, server, shipped):
    project.rows(*({"id": n, "text": f"Page {n}. " + "word " * 1000} for n in range(120)))

    def script(call):
        score = int(re.search(r"Page (\d+)", call.prompt)[1]) % 6
        if "4B" in call.body["model"] and score == 2:  # unsure, and wrong
            return with_logprobs({"3": 0.5, "2": 0.4, "1": 0.1})
        return with_logprobs({str(score): 0.9, str((score + 1) % 6): 0.1})

    server.script = script
    shipped("fineweb_edu", "rate.cascade.agreement=0.95")
    scores = project.read("scores")
    wrong = [line for line in scores if line["score"] != line["id"] % 6]
    assert len(scores) == 120 and len(wrong) <= 6
    assert sum(line["answered_by"] == "small" for line in scores) > 30
    kept = project.read("train")
    assert [line["id"] for line in kept] == [line["id"] for line in scores if line["score"] >= 3]
    assert len(kept[0]["text"]) > 5000 > max(map(len, server.prompts))

    example = ("--input_file", str(REPO / "examples/texts.jsonl"), "--endpoint", server.url)
    assert "what happens" not in project.cli("check", "fineweb_edu", *example)

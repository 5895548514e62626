"""Count the questions whose answer is in the first passages that a search of an index returns.

The questions in search_questions/ are model-written. Each names the pages that answer it, and has
a regular expression that a passage of one of them must match.
"""

import argparse
import json
import re
from pathlib import Path

from pipeline.agents.search.index import Index


def holds_answer(question: dict, url: str, text: str) -> bool:
    """Tell whether a text is from a right page and has the answer, whatever its markup."""
    plain = " ".join(re.sub("[`*]", "", text).split())
    return url in question["pages"] and re.search(question["answer"], plain) is not None


def main() -> None:
    """Search for each question as it is written. Print the misses, then the counts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path, help="from `stepmill query index`")
    parser.add_argument("questions", type=Path, help="rows of {question, pages, answer}")
    parser.add_argument("--size", type=int, default=400, help="of a passage, in characters")
    args = parser.parse_args()
    index, ranks = Index(args.index), []
    for question in map(json.loads, args.questions.read_text().splitlines()):
        results = index.search(question["question"], 5, args.size)
        hits = [holds_answer(question, hit["url"], hit["text_content"]) for hit in results]
        ranks.append(hits.index(True) + 1 if any(hits) else None)
        if not any(hits):
            print(f"missed: {question['question']}")
    found = len(ranks) - ranks.count(None)
    print(f"of {len(ranks)} questions: {ranks.count(1)} in the first passage, {found} in five")


if __name__ == "__main__":
    main()

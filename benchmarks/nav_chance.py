"""Score scripts on `agent: navigate`: without hints, only one that reads the prompt gets far."""

import argparse
import asyncio
import json
import random
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from pipeline.agent_api.context import AgentContext
from pipeline.agent_api.host import Direct
from pipeline.agents.navigation.agent import navigate
from pipeline.agents.navigation.build.benchmark import build
from pipeline.agents.navigation.build.options import Options
from pipeline.agents.navigation.walking.queries import Split
from pipeline.engines.protocol import Request
from pipeline.records.reply import Choice, Reply
from pipeline.records.row import Row
from pipeline.task.single import one_step_task

MAX_HOPS = 8


class Blind:
    """An engine that picks from the links in the prompt, and stops when it has no hops left."""

    def __init__(self, pick: Callable[[list[str]], str]) -> None:
        self._pick = pick

    async def complete(self, request: Request) -> Reply:
        """Reply in the form that the mode asks for."""
        prompt, action = request.messages[-1]["content"], {"stop": {}}
        if "Its links:" not in prompt:
            schema = request.sampling["response_format"]["json_schema"]["schema"]
            action = self._pick(schema["properties"]["action"]["enum"])
        elif "open 0 more" not in prompt:
            path = re.search(r"^Your path: (.*)", prompt, re.M)[1].split(" > ")
            links = re.findall(r"^- (.*)", prompt.rpartition("Its links:")[2], re.M)
            if links := [link for link in links if link not in path]:
                action = {"open": {"link": self._pick(links)}}
        return Reply([Choice(json.dumps({"action": action}))])


class Reader:
    """An engine for `read` that opens the link whose title is most in the text, and searches it."""

    async def complete(self, request: Request) -> Reply:
        """Reply from the prompt alone."""
        head, _, page = request.messages[-1]["content"].partition("Your path: ")
        text = re.search(r"The text to find: (.*)", head)[1]
        links = re.findall(r"^- (.*)", page.rpartition("Its links:")[2], re.M)
        links = [link for link in links if f"open({link})" not in head]
        if head.rstrip().endswith("Found.") or "open 0 more" in page or not links:
            return Reply([Choice("stop()")])
        counts = Counter(_words(text))

        def overlap(link: str) -> float:
            words = _words(link.removeprefix("Category:")) or [""]
            found = [counts[word] for word in words]
            return sum(found) * (sum(map(bool, found)) / len(words)) ** 2

        start = " ".join(text.split()[:8])
        return Reply([Choice(f"open({max(links, key=overlap)!r})\nfind({start!r})")])


def _words(text: str) -> list[str]:
    """Short words say little, and five letters stand for a word's stem."""
    return [word[:5] for word in re.findall(r"\w{4,}", text.lower())]


async def score(args: argparse.Namespace, mode: str, engine: Blind | Reader) -> str:
    """Return the shares of walks that end on the query's page, and that pass it."""
    keys = {"prompt": "{q}", "agent": "navigate", "agent_args": {"site": str(args.work)}}
    task = one_step_task("walk", keys | {"max_turns": 99}, {"model": "m"}, [{"q": "q"}], args.work)
    queries, found, passed = Split(args.work, None, "test").sample(args.limit), 0, 0
    for query in queries:
        context = AgentContext(task.steps[0], Row({}), Direct(engine))
        arguments = {"site": str(args.work), "mode": mode, "max_hops": MAX_HOPS}
        await context.run(navigate, query.text, arguments)
        found += context.row.user_data["found"]
        passed += query.target in context.row.user_data["path"]
    return f"{len(queries):,} | {found / len(queries):.1%} | {passed / len(queries):.1%}"


def main() -> None:
    """Build the site unless that is done, and print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="what `stepmill nav build` takes")
    parser.add_argument("--root", default="Category:Main")
    parser.add_argument("--work", type=Path, default=Path("output/nav_chance"))
    parser.add_argument("--limit", type=int, default=500, help="test queries, evenly spread")
    args = parser.parse_args()
    if not (args.work / "wiki.hdf5").exists():
        build(Options(args.source, args.root, args.work, hops=(4,)))
    print("| mode | policy | queries | ends on the page | passes it |\n|---|---|---|---|---|")
    print(f"| `read` | reader | {asyncio.run(score(args, 'read', Reader()))} |", flush=True)
    for mode in ("read", "ranked"):
        for name, pick in ("first link", lambda x: x[0]), ("random link", random.Random(0).choice):
            print(
                f"| `{mode}` | {name} | {asyncio.run(score(args, mode, Blind(pick)))} |", flush=True
            )


if __name__ == "__main__":
    main()

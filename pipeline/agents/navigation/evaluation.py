"""Evaluate one agent on one split, from the flags of `stepmill nav eval`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.agents.navigation.build.site import Progress
from pipeline.agents.navigation.walking.baselines import Bm25Scorer, random_walk, search
from pipeline.agents.navigation.walking.beam import beam_search
from pipeline.agents.navigation.walking.queries import Split
from pipeline.agents.navigation.walking.scores import Outcome, Walker, score_walk, walk_all
from pipeline.agents.navigation.walking.site import Site
from pipeline.errors import ConfigError
from pipeline.records.codec import to_line
from pipeline.records.folder import step_file
from pipeline.records.readers import read_good_rows
from pipeline.records.stored import replacing
from pipeline.task.single import one_step_task
from pipeline.task.task import Task

_WITH_BEAM = ("bm25", "neuagent")
_FOR_LLM = ("model", "endpoint", "engine", "concurrency", "model_args", "api_key_env", "fresh")


class Evaluation:
    """One agent's walks over a split: `walk` runs them, or for `llm`, `task` and `read_run`."""

    STEP = "walk"

    def __init__(self, flags: Mapping[str, Any], progress: Progress) -> None:
        self._flags, self._agent, self._beam = flags, flags["agent"], flags["beam"]
        if self._beam > 1 and self._agent not in _WITH_BEAM:
            raise ConfigError(f"--beam is for {' and '.join(_WITH_BEAM)}.")
        if self._agent != "llm" and (unused := [flag for flag in _FOR_LLM if flag in flags]):
            raise ConfigError(f"--{unused[0]} is for --agent llm.")
        if self._agent != "llm" and flags.get("mode"):
            raise ConfigError("--mode is for --agent llm.")
        if flags["out"] and flags["out"].suffix != ".jsonl":
            raise ConfigError("--out: name a .jsonl file.")
        self._split = Split(flags["folder"], flags["hops"], flags["split"])
        self._max_hops = flags["max_hops"]
        self._queries = self._split.sample(flags["limit"])
        self._site = Site(flags["folder"], progress)

    def __str__(self) -> str:
        beam = f", beam {self._beam}" * (self._agent in _WITH_BEAM)
        hops = f", at most {self._max_hops} hops" * (self._agent != "search")
        return f"{self._agent}{beam}{hops}, on {self._split.name} of {self._split.path}"

    def task(self) -> Task:
        """Return the `llm` agent's walks as a task, so that its replies are journalled."""
        turns = 2 * self._max_hops + 10  # there and back, and some retries
        arguments = {"site": str(self._site.folder), "max_hops": self._max_hops}
        if self._flags.get("mode") == "read":
            arguments |= {"mode": "read", "max_steps": turns}
        step = {
            "prompt": "{query}",
            "agent": "navigate",
            "agent_args": arguments,
            "max_turns": turns,
            "request_args": {"max_tokens": 256},
        }
        rows = [{"query": q.text, "paths": q.paths, "id": n} for n, q in enumerate(self._queries)]
        flags: dict[str, Any] = {**self._flags, "limit": None}
        return one_step_task(self.STEP, step, flags, rows, flags["save_dir"])

    def read_run(self) -> list[Outcome]:
        """Return the finished `task`'s outcomes. A walk that failed or never stopped misses."""
        records = read_good_rows(self._flags["save_dir"] / step_file(self.STEP, "post"))
        rows = (record["user_data"] for record in records)
        walks = {
            row["id"]: (row["path"] if row.get("stopped", True) else [], row["looked_at"])
            for row in rows
        }
        return [
            score_walk(self._site, q, *walks.get(n, ([], None)))
            for n, q in enumerate(self._queries)
        ]

    def walk(self) -> list[Outcome]:
        """Run an agent that needs no language model on every query, and return the outcomes."""
        site, queries = self._site, self._queries
        if self._agent == "search":
            pairs = zip(queries, search(site, [query.text for query in queries]), strict=True)
            return [score_walk(site, query, [page], len(site.wiki)) for query, page in pairs]
        return walk_all(site, site.with_progress("queries", queries, len(queries)), self._walker())

    def _walker(self) -> Walker:
        if self._agent == "random":
            return partial(random_walk, max_hops=self._max_hops)
        if self._agent == "bm25":
            return lambda view: beam_search(view, Bm25Scorer(view), self._beam, self._max_hops)
        from pipeline.agents.navigation.neural.scorer import trained_walker

        return trained_walker(self._site, self._beam, self._max_hops)

    def write(self, outcomes: list[Outcome], path: Path) -> None:
        """Write the outcomes as JSON Lines, with the titles along each path."""
        with replacing(path) as draft, draft.open("wb") as file:
            for outcome in outcomes:
                titles = list(map(self._site.wiki.get_article_title, outcome.path))
                file.write(to_line({**outcome._asdict(), "titles": titles}))

"""`samples`: ask for samples of one request until a row has enough of them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pipeline.engines.protocol import Request
from pipeline.engines.tool_calls import ValidCalls
from pipeline.errors import Drop, RowError, TaskMistake
from pipeline.records.reply import Choice
from pipeline.records.row import SAMPLED, Record, Row
from pipeline.runner.ops.reply import choice_fields
from pipeline.runner.rows.tree import RowTree
from pipeline.task.schema import Invalid
from pipeline.task.scorers import CUT
from pipeline.task.task import Step
from pipeline.task.votes import is_settled, normalized


@dataclass
class Tally:
    """What one row's samples have given so far."""

    confidence: float
    taken: int = 0
    right: int = 0
    votes: Counter[str] = field(default_factory=Counter)

    def names(self, more: int = 0, right: int = 0, votes: int = 0) -> dict[str, Any]:
        """Return the names of `until`: now, or after `more` samples with `votes` for the leader."""
        leading, second, *_ = [*(count for _, count in self.votes.most_common(2)), 0, 0]
        taken, right = self.taken + more, self.right + right
        settled = is_settled(leading + votes, second, self.confidence)
        return {"taken": taken, "right": right, "wrong": taken - right, "settled": settled}


class SampleLoop:
    """Gives a row the shortest run of samples that meets `until`, and requests no more."""

    def __init__(self, step: Step) -> None:
        assert step.samples
        self._step, self._samples = step, step.samples
        until = step.samples.until
        read = {name.root for name in until.names.values()} if until else set()
        self._reads_verdicts = bool(read & {"right", "wrong"})
        self._reads_replies = bool(until and (step.name in read or "history" in until.text))

    async def run(self, row: Row, tree: RowTree, request: Request, entry: Record) -> None:
        """Add `entry` to the history, and to it a list for each part of the samples."""
        spec, tally = self._samples.spec, Tally(self._samples.spec.confidence)
        sampler, refusals, is_met = tree.sampler(self._step, row, request), [], False
        calls = ValidCalls(tools) if (tools := request.sampling.get("tools")) else None
        while tally.taken < spec.max and not is_met:
            numbers = range(tally.taken, tally.taken + self._surely_needed(row, tree, tally))
            reply = await sampler.take(numbers)
            if not tally.taken:
                row.add_history(entry := entry | {"response": []})
            for choice in reply.choices:
                _append(entry, await self._judge(choice, calls, row, tree, tally))
                refusals.append(choice.refusal)
            is_met = self._holds(row, tree, tally.names())
        counts = tree.recorder.stats.counts[row.step]
        counts["sampled_rows"] += 1
        counts["samples"] += tally.taken
        counts["samples_max"] += spec.max
        if self._samples.scorer:
            counts["samples_right"] += tally.right
        if self._samples.until:
            counts["until_met"] += is_met
        if all(refusals):
            raise Drop(refusals[0])

    def _holds(self, row: Row, tree: RowTree, names: dict[str, Any]) -> bool:
        until = self._samples.until
        return bool(until and until.evaluate(row, tree.services.known_names, names))

    def _surely_needed(self, row: Row, tree: RowTree, tally: Tally) -> int:
        """Return the fewest further samples after which `until` could hold."""
        spec = self._samples.spec
        most = 1 if self._reads_replies else min(spec.max - tally.taken, spec.per_request)
        for more in range(1, most):
            try:
                if any(self._holds(row, tree, names) for names in self._outcomes(tally, more)):
                    return more
            except RowError:  # such as a division by zero, in a case that may never come
                return more
        return most

    def _outcomes(self, tally: Tally, more: int) -> Iterator[dict[str, Any]]:
        for right in range(more + 1 if self._reads_verdicts else 1):
            yield (names := tally.names(more, right, votes=more))
            if names["settled"]:
                yield names | {"settled": False}

    async def _judge(
        self, choice: Choice, calls: ValidCalls | None, row: Row, tree: RowTree, tally: Tally
    ) -> Record:
        """Return a sample's parts, with its answer and score, and add it to the tally."""
        samples, sample = self._samples, choice_fields(choice)
        problem = choice.refusal or (CUT.feedback if choice.truncated else None)
        if choice.refusal:
            sample["response"] = ""  # the text may be a filter's message, which is no one's answer
        try:
            if calls:
                calls.read(choice)
        except Invalid as error:  # left out, as a refusal is, so that no export can hold them
            sample["response"], sample["tool_calls"] = "", None
            problem = problem or f"A tool call can't be used: {error}"
        if self._step.schema:
            try:
                sample["parsed"] = self._step.schema.parse(sample["response"])
            except Invalid as error:
                sample["parsed"] = None
                problem = problem or f"The reply does not fit the schema: {error}"
        if samples.spec.answer:
            answer = samples.read_answer(sample["response"], sample.get("parsed"))
            if problem or answer is None or not (ballot := normalized(answer)):
                answer, problem = None, problem or "The reply has no answer in the form asked for."
            else:
                tally.votes[ballot] += 1
            sample["answer"] = answer
        if problem:
            sample |= {"score": 0, "feedback": problem} if samples.scorer else {}
        elif samples.scorer:
            sample = await self._scored(sample, row, tree)
        tally.taken += 1
        tally.right += not problem and sample.get("score", 1) >= 1
        return sample

    async def _scored(self, sample: Record, row: Row, tree: RowTree) -> Record:
        """The scorer gets the row as it would be if this were the step's only reply."""
        scorer = self._samples.scorer
        assert scorer
        alone = Row(row.user_data, {**row.history, row.step: sample})
        alone.derive_from(row, row.position, row.seed, row.visits)
        await tree.call(scorer.on_row, alone)
        sample = dict(alone.history[row.step])  # a scorer in another process has replaced it
        if type(sample.get("score")) not in (int, float):
            raise TaskMistake(f"{scorer.name} must give a sample one score. Check its `field`.")
        return sample


def _append(entry: Record, sample: Record) -> None:
    """Keep every list as long as `response`, with None where a sample lacks that part."""
    earlier = len(entry["response"])
    names = entry.keys() & SAMPLED
    for name in (*sample, *names - sample.keys()):
        entry.setdefault(name, [None] * earlier).append(sample.get(name))

"""The stages of learning that need a model or a browser."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.agent_api.context import AgentContext
from pipeline.agent_api.loop import LoopStep, step_messages
from pipeline.agents.browser.episode.judge import Verdict
from pipeline.agents.browser.episode.judge import prompt as judge_prompt
from pipeline.agents.browser.episode.loop import Toolkit
from pipeline.agents.browser.episode.record import Episode
from pipeline.agents.skills.learning import prompts
from pipeline.agents.skills.learning.attempt import Player
from pipeline.agents.skills.learning.other_values import OtherValues
from pipeline.agents.skills.learning.proposal import WHOLE_REPLY, Proposal, read_proposal
from pipeline.agents.skills.learning.replay import Replay
from pipeline.agents.skills.learning.task_record import SecondTry, TaskRecord
from pipeline.agents.skills.library import Skills, add_skills, in_use, read_library, without
from pipeline.agents.skills.tasks.score import answer_meets, answer_of
from pipeline.agents.skills.use import SkillActions, library_kit

_EXAMPLES = 2  # earlier episodes of the family
_LONGEST_WORKFLOW = 1500


@dataclass
class Stages:
    """Runs the stages for one task. Each method is one stage, and adds its result to `record`."""

    record: TaskRecord
    context: AgentContext
    player: Player
    library: Path | None
    earlier: list[TaskRecord]
    model: str
    learns: bool  # whether skills may be learnt from this task

    async def solve(self) -> None:
        """Play the task, with the skills or workflows that were learnt so far."""
        kit = library_kit(self.library, self._skills()) if self.library else Toolkit()
        if workflows := [record.workflow for record in self.earlier if record.workflow]:
            kit = Toolkit(advice=prompts.advice(workflows))
        episode = await self.player.attempt(self.record.task, self.context, kit)
        self.record.episode = dict(episode)

    async def score(self) -> None:
        """Decide by the task's own check whether it was solved. Learning does not use this."""
        episode, criteria = self.record.played, self.record.task.eval
        solved = None if episode["reward"] is None else episode["reward"] > 0
        if solved and criteria:
            solved = await answer_meets(criteria, episode["goal"], answer_of(episode), self.context)
        self.record.solved = solved

    async def judge(self) -> None:
        """Ask the model whether the episode reached its goal."""
        self.record.verdict = await self._verdict(self.record.played)

    async def induce(self) -> None:
        """Clean the episode and, if it can be learnt from, ask the model for skills."""
        record = self.record  # a saved one may hold what came of an earlier proposal
        record.proposal, record.verification, record.kept, record.refused = None, None, [], {}
        record.second_try = None
        if examples := self._examples():
            record.proposal = await self.context.chat(self._question(examples))

    async def describe(self) -> None:
        """Ask the model for a text workflow, which `awm` does in place of induce and verify."""
        if not (examples := self._examples()):
            return
        text = (await self.context.chat(prompts.for_workflow(examples))).strip()
        if not 0 < len(text) <= _LONGEST_WORKFLOW or self.context.truncated:
            self.record.refused = {WHOLE_REPLY: "it is empty, or too long for a workflow"}
        elif all(text != record.workflow for record in self.earlier):
            self.record.workflow, self.record.kept = text, [text.splitlines()[0].strip("#*: ")]

    async def verify(self) -> None:
        """Try the proposed skills, and add those that work to the library.

        The model is told of any refusal once, and its next proposal is tried too.
        """
        record = self.record
        if record.proposal is None:
            return
        first, record.verification = await self._tried(record.proposal, {})
        kept, refused, record.second_try = first.skills, first.refused, None
        if refused and (examples := self._examples()):
            told = LoopStep(text=record.proposal, error=prompts.refusal(refused, [*kept]))
            asked = {"role": "user", "content": self._question(examples)}
            reply = await self.context.chat([asked, *step_messages([told])])
            second, episode = await self._tried(reply, kept)
            record.second_try = SecondTry(told=refused, proposal=reply, verification=episode)
            kept, refused = kept | second.skills, refused | second.refused
            if kept or len(refused) > 1:
                refused = {k: why for k, why in refused.items() if k not in (*kept, WHOLE_REPLY)}
        record.kept, record.refused = list(kept), refused
        if kept and self.library:
            origin = {**self._origin(), "model": self.model}
            add_skills(self.library, (replace(skill, origin=origin) for skill in kept.values()))

    async def _tried(self, reply: str, kept: Skills) -> tuple[Proposal, dict[str, Any] | None]:
        """Return a reply's proposal with only the skills that work, and the episode of the test."""
        skills = self._skills()
        offered = self._offered(skills) | kept
        proposal = read_proposal(reply, skills | kept, offered)
        for name, old in self._whole_library().items():
            if name in proposal.skills and proposal.skills[name].source != old.source:
                proposal.refuse(name, f"the name {name} is taken.")
        if not (proposal.skills and proposal.script):
            return proposal, None
        offered |= proposal.skills
        others = OtherValues(offered, [*proposal.skills], self.record.played)
        actions = SkillActions(offered, review=others.review)
        script = Replay(proposal.script, actions)
        episode = await self.player.attempt(self.record.task, self.context, actions.kit(), script)
        proposal.refuse_unverified(episode)
        if proposal.skills and not (verdict := await self._verdict(episode)).success:
            proposal.refuse_all(f"the judge failed the episode: {verdict.reason}")
        return proposal, dict(episode)

    def _question(self, examples: list[TaskRecord]) -> str:
        room = self.player.settings.max_chars
        return prompts.for_skills(examples, self._offered(self._skills()), room)

    async def _verdict(self, episode: Episode) -> Verdict:
        return Verdict(**await self.context.chat(judge_prompt(episode), schema=Verdict))

    def _examples(self) -> list[TaskRecord]:
        self.record.clean()
        family = self.record.task.family
        same_family = [
            old for old in self.earlier if old.is_example and family and old.task.family == family
        ]
        return [*same_family[-_EXAMPLES:], self.record] if self.record.is_example else []

    def _origin(self) -> dict[str, str]:
        return {"task_id": self.record.task.task_id, "intent": self.record.task.intent}

    def _whole_library(self) -> Skills:
        return read_library(self.library) if self.library and self.library.exists() else {}

    def _skills(self) -> Skills:
        """Return the library without skills that this same task added before a run was killed.

        The task then makes the same requests again, and the journal answers them.
        """
        own, skills = self._origin().items(), self._whole_library()
        names = [name for name, skill in skills.items() if own <= skill.origin.items()]
        return without(skills, names) if self.learns else skills

    def _offered(self, skills: Skills) -> Skills:
        return in_use(self.library, skills) if self.library else skills

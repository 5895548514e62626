"""Run a model's rewritten episode in the sandbox, with each of its calls as a step."""

import ast
from contextlib import suppress
from typing import Any

from pipeline.agent_api.loop import LoopStep
from pipeline.agents.browser.episode.action_spec import ActionError
from pipeline.agents.browser.episode.loop import Policy, decision
from pipeline.agents.browser.episode.record import ENDINGS, Episode
from pipeline.agents.browser.episode.session import Session
from pipeline.agents.skills.calls import READS, Call, as_action
from pipeline.agents.skills.code import Skill, literal
from pipeline.agents.skills.sandbox import LimitExceeded, run_skill
from pipeline.agents.skills.use import STEPS, SkillActions, view_of

_MOST_STEPS = 15  # beyond one a statement, for loops


class _Next(Exception):
    """The script came to a call that was not made yet."""


class Replay:
    """The first steps of a verification. Its length is the number that it has made."""

    def __init__(self, script: Skill, actions: SkillActions) -> None:
        self._script, self._actions = script, actions
        self._results: list[Any] = []  # of its calls so far
        self._made, self._is_over = 0, False
        body = ast.parse(script.source).body[0].body[1:]  # type: ignore[attr-defined]
        self.key: Any = script.source  # for the journal
        self.most_steps = len(body) + _MOST_STEPS
        with suppress(ValueError):  # plain calls keep the key that they had in format 1
            calls = [_plain_call(getattr(node, "value", node)) for node in body]
            if all(isinstance(node, ast.Expr) for node in body):
                self.key = [call for call in calls if call.name not in ENDINGS]
                self.most_steps = len(self.key)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self._made

    async def decide(self, policy: Policy, episode: Episode, session: Session) -> LoopStep:
        """Make the script's next call. After its last one, or its error, `policy` decides."""
        if not self._is_over:
            if self._made:
                last = episode["steps"][-1]
                self._results.append(None if last["error"] else self._actions.value_of(last))
            self._made, self._is_over = self._made + 1, True
            try:
                await self._advance(session)
            except _Next as reached:
                chosen = as_action(reached.args[0], session.actions)
                self._is_over = False
                return decision(chosen)
            self._made -= 1
        return await policy(episode, session)

    async def _advance(self, session: Session) -> None:
        """Run the script from its start, with the known results, so that no process waits."""
        known = self._results[::-1]

        async def perform(name: str, args: list[Any], named: dict[str, Any]) -> Any:
            if known:
                return known.pop()
            if name not in (*READS, *ENDINGS):  # the model ends the episode, not its script
                raise _Next(Call(name, args, named))
            if len(self._results) > 2 * STEPS:
                raise LimitExceeded(f"it made over {2 * STEPS} calls")
            try:
                value = view_of(session).read(Call(name, args, named)) if name in READS else None
            except ActionError as error:  # if it were caught, the results would be out of step
                raise LimitExceeded(f"{name}: {error}") from None
            self._results.append(value)
            return value

        await run_skill(self._script, {}, perform)


def _plain_call(node: ast.AST) -> Call:
    """Return a call whose arguments are literals or calls of `find`, or raise ValueError."""

    def value(given: ast.expr) -> Any:
        is_find = isinstance(given, ast.Call) and ast.unparse(given.func) == "find"
        return _plain_call(given) if is_find else literal(given)

    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        raise ValueError
    named = {str(keyword.arg): value(keyword.value) for keyword in node.keywords}
    return Call(node.func.id, list(map(value, node.args)), named)

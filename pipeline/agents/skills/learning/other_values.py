"""Run a new skill with other values, to refuse one that only repeats its own episode.

These runs read the pages that the real call saw, and their actions are noted but not made. So a
value need not be valid on the site, and nothing is changed there.
"""

import ast
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice, product
from typing import Any, NamedTuple

from pipeline.agents.browser.episode.action_spec import ActionError
from pipeline.agents.browser.episode.record import Episode
from pipeline.agents.skills.calls import READS, Call, View, named_arguments
from pipeline.agents.skills.code import Skill
from pipeline.agents.skills.library import Skills
from pipeline.agents.skills.use import Caller

Arguments = dict[str, Any]
_UNSEEN = "Zq7 other"  # a text that no page has
_BLANK = View("", {})
_ITEMS = ("link", "option", "radio", "checkbox", "cell", "text", "clickable")  # named by data
_MOST_RUNS = 150  # for one argument. A skill that uses it nearly always needs one


class _Run(NamedTuple):
    """What a skill did."""

    actions: list[list[Any]]  # each a name and its values, with an element as [role, name, nth]
    value: str  # as JSON
    failed: bool
    has_read: bool


@dataclass
class OtherValues:
    """Reviews the calls of new skills during their verification."""

    skills: Skills  # all that can be called
    new: Collection[str]
    episode: Episode  # that they were induced from

    async def review(self, skill: Skill, given: Arguments, views: list[View]) -> None:
        """Raise ActionError if the skill ignores an argument, or returns a copied answer."""
        if skill.name not in self.new:
            return
        bound = skill.signature.bind(**given)
        bound.apply_defaults()
        trial = _Trial(self.skills, skill, bound.arguments, views)
        for name in bound.arguments:
            if fault := await trial.fault_with(name):
                raise ActionError(f"run with other values for `{name}`, it {fault}")
        if skill.returns and (fact := await trial.copied(self.episode)):
            raise ActionError(f"run on other pages, it still returned {fact}")


class _Trial:
    """The runs of one skill with other values."""

    def __init__(self, skills: Skills, skill: Skill, given: Arguments, views: list[View]) -> None:
        self._skills, self._skill, self._given, self._views = skills, skill, given, views
        reached = [skill]
        for each in reached:
            reached += [
                skills[n] for n in sorted(each.needs & {*skills}) if skills[n] not in reached
            ]
        nodes = [node for each in reached for node in ast.walk(ast.parse(each.source))]
        # What the code compares with leads it into its other branches, so that comes first.
        tests = (node for node in nodes if isinstance(node, ast.Compare | ast.Dict))
        nodes[:0] = [inner for test in tests for inner in ast.walk(test)]
        self._constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
        self._pages = [views, [_BLANK], [View("\n".join(map(str, self._constants)), {})]]

    async def fault_with(self, name: str) -> str | None:
        """Return how the skill fails to follow this argument, if it does."""
        old, given = self._given[name], self._given
        # An argument may matter only on another page, or with another value of a second one.
        cases = [(given, pages, False) for pages in self._pages] + [(given, self._views, True)]
        cases += [
            (given | {other: value}, self._views, False)
            for other in given
            for value in islice(self._others(given[other]), 4 * (other != name))
        ]
        values, numbers, bases = [*self._others(old)], range(len(cases)), dict[int, _Run]()
        order = chain(product(numbers, values[:1]), product([0], values[1:]))
        is_shared = any(_plain(_item(old)) in _plain(given[k]) for k in given if k != name)
        repeats = stops = False
        for n, new in islice(chain(order, product(numbers[1:], values[1:3])), _MOST_RUNS):
            base = bases[n] = bases.get(n) or await self._run(*cases[n])
            run = await self._run(cases[n][0] | {name: new}, *cases[n][1:])
            if not is_shared and _repeats(run, base, _item(old), self._views):
                repeats = True
            elif _differs(run, base, _item(old), _item(new)):
                if len(run.actions) >= len(bases[0].actions):
                    return None
                stops = True  # as after a check of its argument. Other values may get further
        if repeats:
            return f"still used {json.dumps(_item(old), ensure_ascii=False)}"
        is_untested = all(base.failed for base in bases.values())
        return None if stops or is_untested else "did the same"

    async def copied(self, episode: Episode) -> str | None:
        """Return the skill's value, if that has a fact of the answer whatever the pages say."""
        runs = [await self._run(self._given, pages, False) for pages in self._pages]
        missing = await self._run(self._given, [*self._views[:-1], _BLANK], True)
        values = {run.value for run in runs + [missing] * (not missing.failed)}
        if len(values) > 1 or (value := values.pop()) in ("null", "true", "false"):
            return None
        seen = "\n".join(view.text for view in self._views)
        places = [episode["answer"] or "", seen, self._skill.source]
        asked = episode["goal"] + json.dumps(self._given, ensure_ascii=False)
        facts = [value.strip('"'), *re.findall(r"\d[\d.,]*\d", value)]
        is_copied = any(f not in asked and all(f in place for place in places) for f in facts)
        return value[:200] if is_copied else None

    def _others(self, old: Any) -> Iterator[Any]:
        """Yield other values of the same type."""
        values: list[Any]
        if isinstance(old, list):
            values = [[item] * (len(old) or 1) for item in self._others(_item(old))]
        elif isinstance(old, bool):
            values = [not old]
        elif isinstance(old, int | float):
            numbers = (c for c in self._constants if isinstance(c, int | float))
            values = [old + 1, 0, old * 1000 + 1000, old - 1, *map(type(old), numbers)]
        else:
            shown = [each for view in self._views for each in view.elements.values()]
            roles = {each.role for each in shown if _plain(old) in _plain(each.name)}
            texts = [_UNSEEN, *(c for c in self._constants if isinstance(c, str) and "\n" not in c)]
            texts += [*dict.fromkeys(each.name for each in shown if each.role in roles)][:20]
            texts += [option for each in shown for option in each.options[:2]][:10]
            # Code that takes a date or an address apart needs one of the same shape.
            texts += [re.sub(r"[1-8]", lambda digit: str(int(digit[0]) % 8 + 1), old or "")]
            texts += [re.sub(r"[^\W\d]+", "zq", old or "")]
            values = [*dict.fromkeys(filter(None, texts)), *([1, True] if old is None else [])]
        return (value for value in values if value != old)

    async def _run(self, arguments: Arguments, views: list[View], is_strict: bool) -> _Run:
        """Unless `is_strict`, `find` finds anything: for other values the site has other pages."""
        caller, actions, reads = Caller(self._skills), list[list[Any]](), list[Call]()
        elements: dict[str, list[Any]] = {}

        async def perform(call: Call) -> Any:
            if inner := self._skills.get(call.name):
                given = named_arguments(call, [*inner.signature.parameters])
                return await caller.call(inner, given, perform)
            values = [*call.args, *call.named.values()]
            if call.name not in READS:
                actions.append([call.name, *(elements.get(str(v), v) for v in values)])
            view = views[min(len(actions), len(views) - 1)]
            if call.name not in READS:  # it ends as the real one did
                if view.error:
                    raise ActionError(view.error)
                return view.report
            reads.append(call)
            try:
                found = view.read(call)
            except ActionError:
                if is_strict:
                    raise
                found = str(10**6 + len(reads))
            if call.name == "find":
                elements[found] = values
            return found

        try:
            value, failed = await caller.call(self._skill, arguments, perform), False
        except ActionError:
            value, failed = None, True
        return _Run(actions, json.dumps(value, ensure_ascii=False), failed, bool(reads))


def _differs(run: _Run, base: _Run, old: Any, new: Any) -> bool:
    """Return whether two runs differ, by more than that one quotes its argument in its value."""
    if (run.actions, run.failed) != (base.actions, base.failed):
        return True
    was, now = (json.dumps(str(value), ensure_ascii=False)[1:-1] for value in (old, new))
    either, parts = f"(?:{re.escape(was)}|{re.escape(now)})", base.value.split(was or None)
    is_quote = re.fullmatch(either.join(map(re.escape, parts)), run.value)
    return run.value != base.value and not (is_quote and (run.actions or run.has_read))


def _repeats(run: _Run, base: _Run, old: Any, views: list[View]) -> bool:
    """Return whether a run with another value still typed, chose or went to the old one."""
    if not isinstance(old, str) or len(old) < 3:
        return False
    before: View | None = None  # the page on which the other value was first used
    for n, (_, *values) in enumerate(run.actions):
        for value in values:
            role, text, *_ = map(str, [*value, "", ""] if isinstance(value, list) else ["", value])
            if role in ("", *_ITEMS) and _plain(text) == _plain(old):
                return True
            if role and before and (parts := re.split(rf"(?i)\b{re.escape(old)}\b", text))[1:]:
                # "Submit bug" was there already, and alone. "Add Kettle" is new, or one of many.
                form = ".+".join(map(re.escape, parts))
                alike = [e for e in before.elements.values() if re.search(form, e.name)]
                if role in _ITEMS or sum(each.role == role for each in alike) != 1:
                    return True
        if not before and run.actions[n : n + 1] != base.actions[n : n + 1]:
            before = views[min(n, len(views) - 1)]
    return False


def _item(value: Any) -> Any:
    return (value or [""])[0] if isinstance(value, list) else value


def _plain(value: Any) -> str:
    return str(value).strip().casefold()

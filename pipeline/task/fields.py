"""Check the names that a task's steps read against the input's rows and the steps before."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipeline.errors import nearest
from pipeline.records.row import MEDIA, SAMPLED
from pipeline.records.source import InputSummary
from pipeline.records.values import field_of
from pipeline.task.document import Place
from pipeline.task.expression import Expression, compiled
from pipeline.task.functions import Function
from pipeline.task.imports import is_dotted_path
from pipeline.task.labels import LABEL_PARTS
from pipeline.task.loops import repeats_exactly, stale_replies
from pipeline.task.markers import EmbedStep, ExpressionText, FieldName, PlainText, marked_arguments
from pipeline.task.names import ROUND, Name, parse_name
from pipeline.task.prompt import Prompt, PromptFunction
from pipeline.task.samples import TALLIES, Samples
from pipeline.task.scorers import is_scorer
from pipeline.task.signatures import misfit
from pipeline.task.task import Step, Task
from pipeline.task.template import DOUBLE_BRACES
from pipeline.task.unsent_media import warn_of_unsent_media

_REPLY_PARTS = SAMPLED - {"score", "feedback", "answer"}  # those come from functions or `samples`
_ENTRY_PARTS = {*_REPLY_PARTS, *MEDIA, "prompt_raw", "query_items", "messages", "trace"}
_ENTRY_PARTS |= {"system", "tools", "tool_turns", "call", "results"}
_ENTRY_PARTS |= {"round", "earlier"}
_CALL = {"properties": dict.fromkeys(("name", "arguments", "id"))}
_COMPARE = "To compare with that field, write pp_func.std.keep: {where: FIELD == NAME}."
_SET_SYSTEM = "To export each row's own, give a step system: and export that step as chat."
_BRACED = re.compile(r"(?<!\{)\{(\w[\w .-]*)\}")

log = logging.getLogger("stepmill")


def check_fields(task: Task, summary: InputSummary) -> Task:
    """Raise for what is sure to fail every row, and warn of what may fail some.

    Return the task with the input's names.
    """
    if summary.rows:
        check = _NameCheck(task, summary)
        for step in task.top_level:
            check.step(step)
        check.loops()
        if not check.may_send_media:
            warn_of_unsent_media(task, summary)
    task.document.raise_problems()
    return replace(task, input_names=frozenset((*summary.fields, *summary.steps)))


class _NameCheck:
    """Walks the steps in order, and keeps what a row can have at each point."""

    def __init__(self, task: Task, summary: InputSummary) -> None:
        self.task, self.summary = task, summary
        self.replies: dict[str, Step | None] = dict.fromkeys(summary.steps)  # None: from the input
        self.added: dict[str, Any] = {}  # fields from steps, each with its JSON Schema if known
        self.later: dict[str, Step] = {}  # what the enclosing loops add, by the step that does
        self.called: defaultdict[str, list[Function]] = defaultdict(list)  # so far, by step
        self.conditional: set[str] = set()  # the steps that a row may skip
        self.in_loop = self.in_condition = False
        self.has_functions = False
        self.may_have_any = False  # after a function that does not declare its fields
        self.may_have_items = bool(summary.records)
        self.may_send_media = bool(summary.records)  # other than by a key such as `images`

    def step(self, step: Step) -> None:
        if step.small_of:  # it reads what that step reads
            self.replies[step.name] = step
            return
        if step.when:
            self._condition(step.when, (step.name, "when"))
        outside = self.later, self.in_loop, self.in_condition
        self.in_condition |= bool(step.when)
        self.conditional |= {step.name} if self.in_condition else set()
        if step.spec.repeat:
            self._enter_loop(step)
        for member in step.members:
            self.step(member)
        if step.has_reply:
            self._request(step)
        if step.samples:
            self._samples(step, step.samples)
        is_whole = len(step.spec.model_fields_set) == len(self.task.document.values[step.name])
        if len(step.functions) < len(step.spec.pp_func) or not is_whole:  # a mistake was noted
            self.has_functions = self.may_have_any = self.may_have_items = True
        for index, function in enumerate(step.functions):
            self._function(step, function, (step.name, "pp_func", index))
        if step.until:
            self._condition(step.until, (step.name, "until"))
        self.later, self.in_loop, self.in_condition = outside

    def loops(self) -> None:
        for place, message in stale_replies(self.task.top_level):
            self._warn(place, message)

    def _enter_loop(self, loop: Step) -> None:
        inner = list(loop.walk())
        self.later = self.later | {n: s for s in inner for n in (s.name, *s.added_fields)}
        self.in_loop = True
        self.called |= {s.name: [*s.functions] for s in inner}
        self.may_have_any |= any(f.added_fields is None for s in inner for f in s.functions)
        if repeats_exactly(loop):
            self._warn(
                (loop.name, "repeat"),
                "would send the same requests in every round, at temperature 0. Raise the "
                "temperature, or have a prompt read {round} or what the last round stored with to.",
            )

    def _request(self, step: Step) -> None:
        has_call = step.spec.append_as == "tool"
        for key, prompts in (("prompt", step.prompts), ("system", step.systems)):
            for index, prompt in enumerate(prompts):
                self._prompt(prompt, (step.name, key, index), has_call=has_call)
        for kind in MEDIA:
            if name := getattr(step.spec, kind):
                self._media_field(name, (step.name, kind))
        self._conversation(step)
        if isinstance(step.operation, type):
            made = step.operation.__init__  # type: ignore[misc]
            for key, name in marked_arguments(made, step.spec.kind_args, FieldName):
                self._name(parse_name(name), f'"{name}"', (step.name, "kind_args", key))
        if name := self._braced(step.sys_prompt):
            self._warn(
                (step.name, "sys_prompt"),
                f"sends {{{name}}} as it is, because sys_prompt is plain text. "
                "To fill it in, write system: in place of sys_prompt:.",
            )
        self.replies[step.name], self.may_have_items = step, False
        # An agent, or an operation of the user's, may store any field in the row.
        self.may_have_any |= bool(
            step.agent or getattr(step.operation, "adds_any_field", step.operation)
        )
        self.may_send_media |= self.may_have_any or bool(step.spec.messages)
        if to := step.spec.to:
            is_new = to not in self.added and not field_of(self.summary.fields, to)
            self.added[to] = _parsed_shape(step) if is_new else None

    def _samples(self, step: Step, samples: Samples) -> None:
        if samples.scorer:
            self._function(step, samples.scorer, (step.name, "samples", "score"))
        if samples.until:
            names = {typed: n for typed, n in samples.until.names.items() if typed not in TALLIES}
            self._expression(names, (step.name, "samples", "until"))

    def _conversation(self, step: Step) -> None:
        name, place = step.spec.messages, (step.name, "messages")
        if name and step.spec.append_as:
            name, fields = name.removeprefix("user_data."), self.summary.fields
            if name not in self.added and not field_of(fields, name):
                if not (step.spec.prompt or step.spec.oasis) or step.spec.append_as == "tool":
                    self._name(parse_name(name), f'"{name}"', place, may_be_later=True)
                elif hint := nearest(name, [*fields, *self.added]):
                    self._warn(place, f'starts the new chat "{name}".{hint}')
            self.added[name] = None
        elif name:
            self._name(parse_name(name), f"{{{name}}}", place)
        if step.tools and (name := step.tools.field):
            if "." in name and field_of(self.summary.fields, name):
                return
            shown = f'"{name}" (for a Python function, write tools: [{name}])'
            is_path = is_dotted_path(name) and not parse_name(name).source
            self._name(parse_name(name), shown if is_path else f'"{name}"', (step.name, "tools"))

    def _prompt(self, prompt: Prompt, place: Place, *, has_call: bool) -> None:
        no_items = "takes query items, but no function before it sets row.query_items."
        if isinstance(prompt, PromptFunction):
            if not self.may_have_items and misfit(prompt.function, 0, {}):
                self._error(place, f"calls {prompt.text}, which {no_items}")
            return
        if prompt.items and not self.may_have_items:
            remedy = f"Name a field, as in {{question}}. {DOUBLE_BRACES}"
            self._error(place, f"has a prompt that {no_items} {remedy}")
        for typed, name in prompt.names.items():
            if has_call and name[:2] == ("", "call"):
                self._inside(_CALL, name.inner, f"{{{typed}}}", place)
            else:
                self._name(name, f"{{{typed}}}", place, braces=True)
            if not name.inner and self._is_all_samples(name.root):
                remedy = "To send one, give that step std.best, std.vote or std.split."
                self._warn(place, f"names {{{typed}}}, which is a list of samples. {remedy}")

    def _is_all_samples(self, name: str) -> bool:
        step = None if name in self.added else self.replies.get(name)
        return bool(step and step.samples and all(is_scorer(f.body) for f in step.functions))

    def _function(self, step: Step, function: Function, place: Place) -> None:
        # A function's arguments also find the fields of its step's parsed reply.
        is_object = step.schema and step.schema.json.get("type", "object") == "object"
        parsed = _properties(step.schema.json) if step.schema and is_object else {}
        self.may_have_any |= parsed is None
        self.added |= {name: None for name in parsed or () if name not in self.summary.fields}
        for text in function.marked(FieldName):
            if isinstance(text, str) and text not in (parsed or ()):
                self._field_argument(text, function, place)
        self.added |= dict.fromkeys(function.added_fields or ())  # one may read the one before
        for text in function.marked(ExpressionText):
            names = compiled(text).names if isinstance(text, str) else {}
            self._expression(names, place)
            for source, root, _ in names.values():
                if not source and root in (parsed or ()) and self.summary.fields[root]:
                    self._error(
                        place,
                        f'names "{root}", which is both an input field and one of its reply. '
                        f"Write user_data.{root} or {step.name}.parsed.{root}.",
                    )
        for name in function.marked(EmbedStep):
            self._embed_step(name, function, place)
        for key, text in marked_arguments(function.body, function.arguments, PlainText):
            if name := self._braced(text):
                remedy = (_SET_SYSTEM if key == "system" else _COMPARE).replace("NAME", name)
                unfilled = f"the text {{{name}}}, which is not filled in"
                self._warn(place, f"gives {function.name} {unfilled}. {remedy}")
        self.called[step.name].append(function)
        if is_scorer(function.body):  # it makes a history entry, in a step without a model too
            self.replies[step.name] = step
        if check := getattr(function.body, "stepmill_warnings", None):
            steps = self.task.steps
            for warning in check(steps[: steps.index(step) + 1], function.arguments):
                self._warn(place, warning)
        self.has_functions = self.may_have_items = True
        self.may_have_any |= function.added_fields is None

    def _embed_step(self, name: str, function: Function, place: Place) -> None:
        steps = [n for n, s in self.replies.items() if s and s.model and s.model.kind == "embed"]
        if name not in steps:
            hint = nearest(name, steps) or " Vectors are in no file, so it must be in this task."
            lack = "but no step up to here with kind: embed has that name"
            self._error(place, f'names "{name}" for {function.name}, {lack}.{hint}')

    def _field_argument(self, text: str, function: Function, place: Place) -> None:
        whole = text.removeprefix("user_data.")  # a column may have a dot in its name
        if "." in whole and (field_of(self.summary.fields, whole) or whole in self.added):
            return
        # A default may be one that the other arguments make unnecessary: the dry run tells.
        if text in _texts(function.arguments) or self._is_ambiguous(parse_name(text)):
            self._name(parse_name(text), f'"{text}" for {function.name}', place, strict=False)

    def _condition(self, expression: Expression, place: Place) -> None:
        self._expression(expression.names, place)
        for typed, name in expression.names.items():
            text = field_of(self.summary.false_texts, name.root)
            if (
                text
                and typed in expression.tested
                and not name.inner
                and name.root not in self.added
            ):
                self._warn(
                    place,
                    f'takes "{typed}" as true or false, but in the input it is text, and "{text}" '
                    f'is true as any text is. Compare it, as in: {typed} != "{text}".',
                )

    def _expression(self, names: Mapping[str, Name], place: Place) -> None:
        for typed, name in names.items():
            self._name(name, f'"{typed}"', place, strict=False, may_be_later=True)

    def _name(
        self,
        name: Name,
        shown: str,
        place: Place,
        *,
        braces: bool = False,
        strict: bool = True,
        may_be_later: bool = False,
    ) -> None:
        """`strict`: a row that lacks the value fails, so warn if only some have it."""
        source, root, inner = name
        if not source and root == ROUND and self.in_loop:
            return
        having = field_of(self.summary.fields, root) or 0
        if self._is_ambiguous(name):
            written = [f"{where}.{root}" for where in ("user_data", "history")]
            choice = " or ".join(f"{{{text}}}" if braces else text for text in written)
            both = f"which is both an input field and {'an earlier' if strict else 'a'} step"
            self._error(place, f"names {shown}, {both}. Write {choice}.")
        elif source != "history" and root in self.added:
            self._inside(self.added[root], inner, shown, place)
        elif root in self.replies and (source != "user_data" or self.has_functions):
            if source != "user_data" and (step := self.replies[root]):
                self._inside_reply(step, inner, shown, place)
        elif source != "history" and (having or (not strict and root in self.summary.fields)):
            self._inside_field(root, inner, shown, place)
            rows = self.summary.rows
            if having < rows and strict and not (self.has_functions or self.in_condition):
                lack = f"which {rows - having:,} of {rows:,} rows lack"
                self._warn(place, f"names {shown}, {lack}. They will fail.")
            if braces and (nans := field_of(self.summary.nans, root)):
                where = f"which is NaN in {nans:,} of {rows:,} rows"
                self._warn(place, f'names {shown}, {where}. The model reads "nan" there.')
        elif root in self.later and (may_be_later or self.in_condition):
            if self.later[root].name == root and (self.later[root].has_reply or inner):
                self._inside_reply(self.later[root], inner, shown, place)
        elif root in self.later and not self.may_have_any:
            remedy = "Give the step when: round > 1, or set the value before the loop."
            self._error(place, f"names {shown}, which the first round lacks. {remedy}")
        elif source == "history":
            hint = nearest(root, self.replies)
            self._error(place, f"names {shown}, but no earlier step has that reply.{hint}")
        else:
            self._unknown(root, shown, place, braces=braces)

    def _is_ambiguous(self, name: Name) -> bool:
        """A record from an earlier task often keeps a step's reply in a field of the same name."""
        root = name.root
        # A step's reply hides a column that is only spelled alike, unless the step is skipped.
        is_alike = root in self.conditional and field_of(self.summary.fields, root)
        is_both = root in self.replies and (self.summary.fields[root] or is_alike)
        return bool(not name.source and is_both and root not in self.summary.steps)

    def _unknown(self, root: str, shown: str, place: Place, *, braces: bool = False) -> None:
        filled = list(+self.summary.fields)  # without those that are null in every row
        known = [*filled, *self.replies, *self.added, *self.later]
        hint = nearest(root, [name for name in known if name != root])
        if root == ROUND:
            hint = " The round is known only inside a step or block with repeat."
        if self.may_have_any:
            if hint:
                self._warn(place, f"names {shown}, which a function must add to the rows.{hint}")
            return
        if not hint:
            hint = f" They have: {', '.join([*dict.fromkeys((*filled, *self.added))][:20])}."
            hint += f" {DOUBLE_BRACES}" * braces
        lack = f"which the rows of {self.task.source.name} lack"
        if self.has_functions:
            lack = f'but the input has no field "{root}", and no step before adds it'
        self._error(place, f"names {shown}, {lack}.{hint}")

    def _media_field(self, name: str, place: Place) -> None:
        rows, having = self.summary.rows, field_of(self.summary.fields, name) or 0
        if name in self.added or (having and self.has_functions):
            return
        if having and having < rows:
            lack = f"which {rows - having:,} of {rows:,} rows lack"
            self._warn(place, f'names "{name}", {lack}. They are sent without it.')
        elif not having and self.has_functions:
            hint = nearest(name, self.summary.fields)
            self._warn(place, f'names "{name}", which a function must add to the rows.{hint}')
        elif not having:
            self._unknown(name, f'"{name}"', place)

    def _inside_field(self, root: str, inner: tuple[str, ...], shown: str, place: Place) -> None:
        for depth, key in enumerate(() if self.may_have_any else inner):
            keys = self.summary.keys_inside((root, *inner[:depth]))
            if keys and key not in keys:
                self._no_such_key(key, sorted(keys), shown, place)
                return

    def _inside_reply(self, step: Step, inner: tuple[str, ...], shown: str, place: Place) -> None:
        shape, key = _parsed_shape(step), inner[0] if inner else "response"
        called = self.called[step.name]
        kind = step.model.kind if step.model else "chat"
        if kind == "score" and key == "response":
            self._error(place, f"names {shown}, which has no text. Write {step.name}.score.")
        elif kind == "embed" and key in ("response", "vector"):
            remedy = f'A function gets it with row.vector("{step.name}").'
            self._error(place, f"names {shown}, which is a vector. {remedy}")
        elif key == "probabilities" and step.labels:
            self._inside({"properties": step.labels.values}, inner[1:], shown, place)
        elif key == "parsed" and step.schema:
            self._inside(shape, inner[1:], shown, place)
        elif any(f.added_fields is None for f in called) or step.operation or step.agent:
            return  # these may add parts of their own
        elif key in (added := _added_parts(step, called)) or _is_index(key):
            return
        elif key == "parsed":
            self._error(place, f'names {shown}, but step "{step.name}" has no schema.')
        elif (own := _properties(shape) if step.schema else {}) is None or key in own:
            self._inside(shape, inner, shown, place)
        elif key in ("score", "feedback"):
            remedy = "Run a scorer, such as pp_func.verify.math, before it is read."
            self._error(place, f'names {shown}, but step "{step.name}" has no score. {remedy}')
        elif key not in _ENTRY_PARTS:
            self._no_such_key(key, [*own, *added, *sorted(_REPLY_PARTS)], shown, place)

    def _inside(self, shape: Any, inner: tuple[str, ...], shown: str, place: Place) -> None:
        for key in () if self.may_have_any else inner:
            if (properties := _properties(shape)) is None:
                return
            if key not in properties:
                self._no_such_key(key, list(properties), shown, place)
                return
            shape = properties[key]

    def _no_such_key(self, key: str, known: list[str], shown: str, place: Place) -> None:
        hint = nearest(str(key), known) or f" There are: {', '.join(known[:20])}."
        self._error(place, f'names {shown}, but there is no "{key}" in that.{hint}')

    def _braced(self, text: Any) -> str | None:
        """Return the first name in braces that a template would fill in."""
        for typed in _BRACED.findall(text) if isinstance(text, str) else ():
            root = parse_name(typed).root
            if field_of(self.summary.fields, root) or root in self.replies or root in self.added:
                return str(typed)
        return None

    def _error(self, place: Place, message: str) -> None:
        self.task.document.complain(place, f'step "{place[0]}" {message}')

    def _warn(self, place: Place, message: str) -> None:
        log.warning('%s: step "%s" %s', self.task.document.locate(place), place[0], message)


def _added_parts(step: Step, called: list[Function]) -> list[str]:
    """The parts that `labels`, `samples` and the scorers among these functions add to an entry."""
    samples = step.samples
    is_scored = (samples and samples.scorer) or any(is_scorer(f.body) for f in called)
    parts = ["score", "feedback"] if is_scored else []
    parts += (*LABEL_PARTS, "prompt_suffix") if step.spec.labels else ()
    parts += ["answered_by"] if step.spec.cascade else ()
    return [*parts, "answer"] if samples and samples.spec.answer else parts


def _parsed_shape(step: Step) -> Any:
    """The JSON Schema of a step's parsed value, unless that is a list of samples."""
    is_list = step.samples or "n" in step.sampling
    return step.schema.json if step.schema and not is_list else None


def _properties(shape: Any) -> dict[str, Any] | None:
    """The keys that a JSON Schema gives an object, or None if it may have others."""
    if not isinstance(shape, dict) or shape.keys() & {"anyOf", "oneOf", "allOf", "$ref"}:
        return None
    if shape.get("additionalProperties") or "patternProperties" in shape:
        return None
    is_object = shape.get("type", "object") == "object" and "enum" not in shape
    properties: dict[str, Any] | None = shape.get("properties") if is_object else None
    return properties and {**dict.fromkeys(shape.get("required", ())), **properties}


def _is_index(key: str | int) -> bool:
    return str(key).lstrip("-").isdecimal()


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts(item)]
    return [value] if isinstance(value, str) else []

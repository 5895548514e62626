"""Build one step from its keys, importing and checking all that it names."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import PydanticUserError

from pipeline.errors import StepmillError, explain
from pipeline.task.agent import Agent, argument_problem, find_agent, misplaced_keys
from pipeline.task.arguments import engine_settings, sampling
from pipeline.task.blocks import BLOCK_KEYS
from pipeline.task.conversation import HasOpenCalls, Tools, conflicts, find_tools
from pipeline.task.document import Document, Place
from pipeline.task.expression import Expression
from pipeline.task.functions import Function, form_of
from pipeline.task.imports import Importer, NotFound, is_dotted_path
from pipeline.task.labels import Labels, label_conflicts
from pipeline.task.markers import ExpressionText
from pipeline.task.operation import operation_problem, refused_keys
from pipeline.task.prompt import Prompt, PromptFunction
from pipeline.task.roles import Roles
from pipeline.task.samples import Samples, answer_keys, default_until, sample_mistakes
from pipeline.task.schema import Schema
from pipeline.task.scorers import is_scorer
from pipeline.task.signatures import misfit, wrong_type
from pipeline.task.spec import StepSpec
from pipeline.task.task import Step
from pipeline.task.template import Template
from pipeline.task.validate import subject


class StepBuilder:
    """Makes a `Step` of a `StepSpec`, and notes each mistake in the document."""

    def __init__(self, document: Document, roles: Roles, importer: Importer) -> None:
        self._document, self._roles, self._importer = document, roles, importer

    def _complain(self, place: Place, message: str) -> None:
        self._document.complain(place, f"{subject(place)}: {message}")

    def build(
        self, name: str, spec: StepSpec, members: tuple[Step, ...] = (), *, continued: bool
    ) -> Step:
        """Return the step, or the block of these members, without the parts that are mistaken."""
        if not re.fullmatch(r"\w[\w .+-]{0,99}", name):
            self._complain((name,), "the name is used for files: use letters, digits, _ and -.")
        # A key that was refused has its own message, and may be the one that seems missing.
        if len(spec.model_fields_set) == len(self._document.values[name]):
            self._check_complete(name, spec)
        settings = list(engine_settings(name, spec, self._document))
        named, schema = spec.model_id_or_path, self._schema(name, spec)
        request = sampling(name, spec, self._document)
        if labels := self._labels(name, spec, request):
            request |= labels.request_fields(spec)
        operation = self._operation(name, spec)
        kind = getattr(operation, "model_kind", "chat")
        step = Step(
            name,
            spec,
            self._roles.model(named, name, settings, kind) if named else None,
            tuple(self._prompts(name, "prompt", spec.prompt or [""])),
            self._sys_prompt(name, spec.sys_prompt),
            request | ({"response_format": schema.response_format} if schema else {}),
            tuple(self._functions(name, spec.pp_func)),
            schema,
            continued,
            self._agent(name, spec, request),
            operation,
            self._condition(name, spec),
            self._expression(spec.until, (name, "until")),
            members,
            samples=self._samples(name, spec, request, schema),
            systems=tuple(self._prompts(name, "system", spec.system)),
            tools=self._tools(name, spec),
            price=self._roles.price(named) if named else None,
            labels=labels,
        )
        for key, why in conflicts(spec, request, self._document.values):
            self._complain((name, key), why)
        self._check_flow(step)
        return step

    def _check_flow(self, step: Step) -> None:
        name, spec, typed = step.name, step.spec, self._document.values[step.name]
        if "steps" in typed:
            for key in (key for key in typed if key not in BLOCK_KEYS):
                keys = ", ".join(BLOCK_KEYS)
                self._complain((name, key), f"a block takes only {keys}. Move it to a step inside.")
            if not typed["steps"]:
                self._complain((name, "steps"), "the block is empty. Indent its steps under it.")
        if spec.until and "repeat" not in typed:
            self._complain((name, "until"), "it needs repeat, the most rounds that a row may take.")
        if "on_exhausted" in typed and "until" not in typed:
            self._complain((name, "on_exhausted"), "it is for a loop with until.")
        if spec.to and not (spec.model_id_or_path or spec.kind or "steps" in typed):
            self._complain((name, "to"), "a step with no model has no reply. Use pp_func.std.set.")
        if spec.repeat or name in self._document.block_of:
            for function in (f for f in step.functions if f.form in ("stream", "file")):
                self._complain(
                    (name, "pp_func"),
                    f"{function.name} needs all rows at once, so it can't be in a block or a loop. "
                    "Move it to a step after that.",
                )

    def _samples(
        self, name: str, spec: StepSpec, request: dict[str, Any], schema: Schema | None
    ) -> Samples | None:
        if (keys := spec.samples) is None:
            return None
        scorer = None
        try:
            scorer = None if keys.score is None else self._function(keys.score)
            if scorer and not is_scorer(scorer.body):
                raise NotFound(f"{scorer.name} is no scorer. Declare it with @scorer.")
        except NotFound as error:
            self._complain((name, "samples", "score"), str(error))
        until = self._expression(keys.until or default_until(keys), (name, "samples", "until"))
        samples = Samples(keys, scorer, until, answer_keys(keys, schema))
        for key, why in sample_mistakes(samples, spec, request, schema):
            self._complain((name, "samples", key) if key else (name, "samples"), why)
        return samples

    def _labels(self, name: str, spec: StepSpec, request: dict[str, Any]) -> Labels | None:
        if spec.labels is None:
            return None
        for why in label_conflicts(spec, request):
            self._complain((name, "labels"), why)
        try:
            return Labels.parse(spec.labels)
        except ValueError as error:
            self._complain((name, "labels"), str(error))
            return None

    def _condition(self, name: str, spec: StepSpec) -> Expression | None:
        when = self._expression(spec.when, (name, "when"))
        if spec.append_as == "tool" and spec.messages:
            return HasOpenCalls(spec.messages, spec.when if when else None)
        return when

    def _tools(self, name: str, spec: StepSpec) -> Tools | None:
        try:
            return find_tools(spec.tools, self._importer) if spec.tools else None
        except NotFound as error:
            self._complain((name, "tools"), str(error))
            return None

    def _expression(self, text: str | None, place: Place) -> Expression | None:
        try:
            return None if text is None else Expression(text)
        except ValueError as error:
            self._complain(place, str(error))
            return None

    def _operation(self, name: str, spec: StepSpec) -> Callable[..., Any] | None:
        if spec.kind is None:
            if spec.kind_args:
                self._complain((name, "kind_args"), "it is for a step with a kind.")
            return None
        try:
            operation = self._importer.find_plugin("operations", spec.kind)
        except NotFound as error:
            self._complain((name, "kind"), str(error))
            return None
        if problem := operation_problem(operation, spec):
            self._complain((name, "kind"), problem)
            return None
        for key, why in refused_keys(operation, spec):
            self._complain((name, key), why)
        return operation

    def _agent(self, name: str, spec: StepSpec, request: dict[str, Any]) -> Agent | None:
        for key, why in misplaced_keys(spec, request):
            self._complain((name, key), why)
        if spec.agent is None:
            return None
        try:
            agent = find_agent(spec.agent, self._importer)
        except NotFound as error:
            self._complain((name, "agent"), str(error))
            return None
        if problem := argument_problem(spec.agent, agent, spec.agent_args):
            self._complain((name, "agent_args" if spec.agent_args else "agent"), problem)
        return agent

    def _schema(self, name: str, spec: StepSpec) -> Schema | None:
        source = spec.reply_schema
        if source is None:
            return None
        try:
            if spec.oasis:
                raise ValueError("it can't go with oasis, where the model writes the user's turn.")
            return Schema(self._importer.find(source) if isinstance(source, str) else source)
        except (NotFound, ValueError, PydanticUserError) as error:
            self._complain((name, "schema"), str(error))
            return None

    def _check_complete(self, name: str, spec: StepSpec) -> None:
        has_prompt = (spec.prompt or spec.messages) and not (spec.kind or spec.steps)
        if has_prompt and "model_id_or_path" not in spec.model_fields_set:
            self._complain((name,), "it has a prompt but no model. Add model_id_or_path.")
        if spec.model_id_or_path and not (spec.prompt or spec.oasis or spec.messages or spec.steps):
            self._complain((name,), 'it has a model but no prompt. Add one, such as "{question}".')

    def _prompts(self, name: str, key: str, texts: list[str]) -> Iterator[Prompt]:
        for index, text in enumerate(texts):
            try:
                if is_dotted_path(path := text.strip()):
                    function = self._importer.find(path)
                    # The query items may be meant for the prompt alone.
                    takes_items = key == "prompt" or bool(inspect.signature(function).parameters)
                    yield PromptFunction(path, function, takes_items)
                else:
                    yield Template(text)
            except (NotFound, ValueError) as error:
                self._complain((name, key, index), str(error))

    def _sys_prompt(self, name: str, text: str | None) -> str | None:
        if text is None or not is_dotted_path(text.strip()):
            return text
        try:
            value = self._importer.find(text.strip())()
            if isinstance(value, str):
                return value
            problem = f"{text} must return text."
        except NotFound as error:
            problem = str(error)
        except Exception as error:
            problem = f"calling {text} with no arguments failed: {explain(error)}"
        self._complain((name, "sys_prompt"), problem)
        return None

    def _functions(self, name: str, entries: list[Any]) -> Iterator[Function]:
        for index, entry in enumerate(entries):
            try:
                function = self._function(entry)
            except NotFound as error:
                self._complain((name, "pp_func", index), str(error))
                continue
            texts = (text for text in function.marked(ExpressionText) if isinstance(text, str))
            parsed = [self._expression(text, (name, "pp_func", index)) for text in texts]
            if all(parsed):
                yield function

    def _function(self, entry: Any) -> Function:
        single = isinstance(entry, dict) and len(entry) == 1
        path, arguments = next(iter(entry.items())) if single else (entry, None)
        if not isinstance(path, str) or not isinstance(arguments or {}, dict):
            raise NotFound(
                "an entry is a dotted path, or one with its arguments indented under it, "
                "as in {pp_func.mine.keep: {words: 20}}."
            )
        body = self._importer.find(path)
        function = Function(path, form_of(body), body, arguments or {})
        is_file = function.form == "file"
        if problem := misfit(body, 3 if is_file else 1, function.arguments):
            if is_file and misfit(body, 3, {}):
                problem += (
                    " Without a decorator it is called as f(step_name, input_file, output_file); "
                    "to get a row, add @per_row."
                )
            raise NotFound(f"{path} can't be called: {problem}")
        if problem := wrong_type(body, function.arguments):
            raise NotFound(f"{path}: {problem}")
        try:
            getattr(body, "stepmill_check", lambda **_: None)(**function.arguments)
        except StepmillError as error:
            raise NotFound(f"{path}: {error}") from None
        return function

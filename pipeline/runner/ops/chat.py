"""The usual step: send a chat request for a row, and put the reply in its history."""

from functools import partial

from pipeline.agent_api.context import AgentContext
from pipeline.agent_api.loop import LoopStep, run_loop, step_messages
from pipeline.engines.protocol import Request
from pipeline.engines.structured import Accept, Answer, Complete, ask_to_fit
from pipeline.engines.tool_calls import ValidCalls
from pipeline.engines.tool_reader import read_calls, with_calls
from pipeline.errors import Drop, RowError, cut_short
from pipeline.media import row_chats
from pipeline.media.messages import sendable, sendable_value, to_messages
from pipeline.records.chat.model import Turn, continued, open_calls
from pipeline.records.chat.tools import call_names
from pipeline.records.reply import Reply, is_truncated
from pipeline.records.row import Record, Row
from pipeline.runner.ops.agent import AgentRunner
from pipeline.runner.ops.conversation import Question, append, question
from pipeline.runner.ops.prompt import RenderedPrompt, render_prompt
from pipeline.runner.ops.reply import add_reply, choice_fields
from pipeline.runner.ops.samples import SampleLoop
from pipeline.runner.rows.tree import RowTree
from pipeline.task.operation import ALL_KEYS
from pipeline.task.task import Step


class ChatOp:
    """`kind: chat`, the default for a step with a model."""

    needs_model, adds_any_field = True, False
    step_keys = ALL_KEYS

    def __init__(self, step: Step) -> None:
        self._step = step
        self._samples = SampleLoop(step) if step.samples else None
        self._functions = step.tools.functions if step.tools else {}
        self._runner = AgentRunner(step) if self._functions else None
        spec = step.spec
        # One user turn and one reply, as most steps are, need none of the work for conversations.
        self._is_plain = not (
            spec.messages or spec.oasis or step.tools or step.schema or step.samples
        ) and not (step.continued or step.exported or "n" in step.sampling)

    async def run(self, row: Row, tree: RowTree) -> None:
        """Ask the model, again if its reply can't be used, and add the history entry."""
        step = self._step
        if step.spec.append_as == "tool":
            return await self._answer_calls(row, tree)
        prompt = await render_prompt(step, row, tree)
        if self._is_plain and not (prompt.media or prompt.has_images or prompt.system is not None):
            turn = {"role": "user", "content": sendable("".join(prompt.pieces))}
            choices = (await tree.ask(step, row, Request([turn], step.sampling))).choices
            return add_reply(row, prompt, choices[0])
        asked = question(step, row, prompt, tree)
        request, notes = await self._request(asked, tree), self._notes(asked)
        if self._samples:
            return await self._samples.run(row, tree, request, prompt.entry | notes)
        if self._runner:
            prompt.entry.update(notes)
            answer = await self._call_functions(self._runner, request, row, prompt, tree)
        else:
            answer = await self._ask(partial(tree.ask, step, row), request, asked.tools)
            reply = _reply_fields(answer, many="n" in step.sampling)
            row.add_history(prompt.entry | reply | notes)
        self._check(answer)
        if step.spec.append_as and step.spec.messages:
            append(row, step.spec.messages, self._new_turns(asked, row.history[row.step]))
        return None

    async def _request(self, asked: Question, tree: RowTree) -> Request:
        step, sampling = self._step, self._step.sampling
        if asked.tools:
            sampling = {**sampling, "tools": sendable_value(asked.tools)}
        messages = await to_messages(asked.turns, tree.services.media, tree.media_in_use)
        return Request(messages, sampling, step.spec.oasis)

    def _notes(self, asked: Question) -> Record:
        """Return the history keys by which `row_chats` finds the conversation again."""
        step, spec = self._step, self._step.spec
        entry: Record = {}
        is_whole = bool(self._functions or (spec.messages and step.exported))
        if spec.append_as and spec.messages:
            entry["appended_to"] = spec.messages
        elif is_whole:
            entry["multi_turn"] = True
        if step.continued or ((is_whole or step.exported) and not spec.append_as):
            entry["messages"] = [turn.stored() for turn in asked.turns]
            entry |= {"open_turn": True} if spec.oasis else {}
        if step.tools and step.tools.field:  # by name, since they are long and the row has them
            entry["tools"] = step.tools.field
        elif asked.tools or ("messages" in entry and asked.earlier_tools):
            entry["tools"] = asked.tools or asked.earlier_tools
        return entry

    async def _ask(self, complete: Complete, request: Request, tools: list[Record]) -> Answer:
        spec, form = self._step.spec, ValidCalls(tools) if tools else self._step.schema
        if form is None:
            return Answer((await complete(request, None)).choices, [])
        retry_cut = spec.on_truncated == "keep"
        answer = await ask_to_fit(complete, request, form, spec.schema_retries, retry_cut=retry_cut)
        return answer._replace(parsed=[]) if tools else answer

    def _check(self, answer: Answer) -> None:
        step = self._step
        if all(choice.refusal for choice in answer.choices):
            raise Drop(answer.choices[0].refusal)
        if answer.problem:
            if step.spec.on_truncated == "drop" and all(c.truncated for c in answer.choices):
                raise cut_short(step.sampling["max_tokens"], answer.choices[0].finish_reason)
            form = "schema" if step.schema else "labels" if step.labels else "tools"
            raise RowError(f"the reply does not fit the {form}: {answer.problem}")

    def _new_turns(self, asked: Question, entry: Record) -> list[Turn]:
        spec, replies = self._step.spec, row_chats.reply_turns(self._step.name, entry)
        if spec.append_as == "assistant":
            return asked.new + replies
        said = continued(asked.new[0], replies[0].text) if spec.oasis else replies[0]
        if not said.text.strip():
            raise Drop("the user's turn is empty")
        return [Turn("user", said.content)]

    async def _call_functions(
        self, runner: AgentRunner, request: Request, row: Row, prompt: RenderedPrompt, tree: RowTree
    ) -> Answer:
        """Run the functions that the model calls, until it answers in text."""
        answers, steps, definitions = list[Answer](), list[LoopStep](), prompt.entry["tools"]

        async def converse(_: str, context: AgentContext) -> str:
            async def complete(request: Request, accept: Accept | None) -> Reply:
                read = partial(with_calls, request=request)
                return read(await context.complete(request, accept and (lambda r: accept(read(r)))))

            async def policy(*_: object) -> LoopStep:
                longer = request._replace(messages=request.messages + step_messages(steps))
                answers.append(await self._ask(complete, longer, definitions))
                choice = answers[-1].choices[0]
                if answers[-1].problem or not choice.tool_calls:
                    return LoopStep()
                thought, calls = read_calls(choice, definitions)
                steps.append(LoopStep(calls, thought, *choice.answer_and_thinking()))
                steps[-1].native_calls = choice.tool_calls
                return steps[-1]

            await run_loop(policy, list(map(context.tool, self._functions.values())))
            return ""

        ending = (await runner.run(converse, row, prompt, tree)).ending
        entry = prompt.entry | ({} if ending else choice_fields(answers[-1].choices[0]))
        if steps:
            made = [call for step in steps for call in step.native_calls]
            entry["tool_calls"] = made + entry.get("tool_calls", [])
            entry["tool_turns"] = [turn for step in steps for turn in _stored(step)]
        row.add_history(entry)
        if ending:
            raise ending
        return answers[-1]

    async def _answer_calls(self, row: Row, tree: RowTree) -> None:
        """`append_as: tool`. The entry is that of the last call, or of one that went wrong."""
        step, name = self._step, self._step.spec.messages or ""
        results: list[Turn] = []
        for number, call in enumerate(open_calls(row_chats.field_chat(row, name).turns)):
            prompt = await render_prompt(step, row, tree, {"call": call_names(call)})
            asked = question(step, row, prompt, tree)
            ask = partial(tree.ask, step, row, sample_label=f"call {number}")
            answer = await self._ask(ask, await self._request(asked, tree), [])
            entry = prompt.entry | self._notes(asked) | {"call": call["function"]}
            entry |= _reply_fields(answer, many=False)
            is_dropped = step.spec.on_truncated == "drop" and is_truncated(entry["finish_reason"])
            if answer.problem or answer.choices[0].refusal or is_dropped:
                break
            results.append(Turn("tool", entry["response"], call_id=call["id"]))
        row.add_history(entry | {"results": [turn.text for turn in results]})
        self._check(answer)
        append(row, name, results)


def _stored(step: LoopStep) -> list[Record]:
    """Return a reply that called tools, and their results, as history holds them."""
    asked = Turn("assistant", step.text, step.reasoning, step.native_calls).stored()
    results = zip(step.native_calls, step.results, strict=False)  # fewer, if the row ended there
    return [
        asked if step.is_taught else asked | {"weight": 0},
        *(Turn("tool", result.text, call_id=call["id"]).stored() for call, result in results),
    ]


def _reply_fields(answer: Answer, *, many: bool) -> Record:
    """With several samples each field is a list, from which refused samples are left out."""
    samples = [choice_fields(choice) for choice in answer.choices]
    for sample, value in zip(samples, answer.parsed, strict=False):
        sample["parsed"] = value
    if not many:
        return samples[0]
    samples = [s for s, c in zip(samples, answer.choices, strict=True) if not c.refusal] or samples
    names = dict.fromkeys(name for sample in samples for name in sample)
    return {name: [sample.get(name) for sample in samples] for name in names}

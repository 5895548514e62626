"""`policy: turn`: the turn predictor chooses the actions of a live episode."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from pipeline.agent_api.context import AgentContext
from pipeline.agent_api.loop import LoopStep
from pipeline.agents.browser.classes import UID_KEY, Action, State
from pipeline.agents.browser.episode.action_spec import ActionError
from pipeline.agents.browser.episode.loop import decision
from pipeline.agents.browser.episode.record import Episode, action
from pipeline.agents.browser.integrations import browsergym
from pipeline.agents.browser.turn.predictor import Predictor, load_predictor
from pipeline.agents.browser.turn.wire import Turn
from pipeline.agents.browser.turn_io.parser import NoAction
from pipeline.errors import ConfigError
from pipeline.records.row import Record
from pipeline.task.signatures import misfit, wrong_type

if TYPE_CHECKING:
    from pipeline.agents.browser.episode.session import Session

_SECONDS_AN_ACTION = 5  # a checkpoint's prompt shows times, and a real one would change it
_SUBMITS = "button:not([type=button], [type=reset]), input[type=submit], input[type=image]"


def check(**policy_args: Any) -> None:
    """Validate `policy_args` and load the predictor, before any step runs."""
    if problem := misfit(load_predictor, 0, policy_args) or wrong_type(load_predictor, policy_args):
        raise ConfigError(f"policy_args: {problem}")
    load_predictor(**policy_args)


def make_policy(context: AgentContext, **policy_args: Any) -> "TurnPolicy":
    """Return a turn policy for one episode."""
    return TurnPolicy(context, load_predictor(**policy_args))


@dataclass
class TurnPolicy:
    """A `Policy` that asks the turn predictor, and maps its intents to browser actions."""

    context: AgentContext
    predictor: Predictor
    history: list[Action] = field(default_factory=list)

    async def __call__(self, episode: Episode, session: "Session") -> LoopStep:
        """Predict the next action from the live page and the actions so far."""
        if not self.history:
            self._note({"intent": "say", "speaker": "instructor", "utterance": episode["goal"]})
        elif (step := episode["steps"][-1])["action"] and step["error"]:
            self.history[-1].args["error"] = step["error"]
        page = await session.dom()
        state = State(len(self.history), **page._asdict())
        checkpoint, bids = self.predictor.proc.wording == "checkpoint", {}
        if checkpoint:
            bids = await asyncio.to_thread(_use_long_uids, state)
        try:
            chosen = (await self.predictor.predict(self.context, Turn(self.history, state))).action
        except NoAction as error:
            # At temperature 0, the same history would get the same reply.
            self._note({"intent": "nothing", "error": str(error)})
            raise ActionError(str(error)) from None
        self._note(chosen)
        if checkpoint and chosen["intent"] == "say" and len(self.history) == 2:
            # They learned from people who answer "Sure" before they begin.
            return decision(action("noop"), chosen["utterance"])
        chosen = browsergym.postprocess_for_browsergym(chosen, bids)
        return await asyncio.to_thread(_as_step, chosen, page.html)

    def _note(self, fields: Record) -> None:
        index = len(self.history)
        when = {"index": index, "timestamp": index * _SECONDS_AN_ACTION}
        self.history.append(Action.from_dict(fields | when))


def _use_long_uids(state: State) -> dict[str, str]:
    """Rename the elements as the checkpoints know them. Return the old names by the new."""
    state.html, uids = browsergym.replace_bid_with_wl_uid(
        state.html, old_attr_name=UID_KEY, return_mapping=True
    )
    state.bboxes = {uids[bid]: box for bid, box in state.bboxes.items() if bid in uids}
    return browsergym.reverse_dict(uids)


def _as_step(chosen: Record, html: str) -> LoopStep:
    match chosen:
        case {"intent": "say", "utterance": text}:
            return decision(action("send_msg_to_user", text=text))
        case {"intent": "load", "url": url}:
            return decision(action("goto", url=url))
        case {"intent": "scroll", "x": x, "y": y}:
            return decision(action("scroll", delta_x=x, delta_y=y))
        case {"intent": "click", "uid": uid}:
            return decision(action("click", bid=uid))
    nodes = LexborHTMLParser(html).css(f"[{UID_KEY}]")
    node = next(node for node in nodes if node.attributes[UID_KEY] == chosen["uid"])
    if chosen["intent"] == "submit":
        return _submit(node)
    bid, value = chosen["uid"], chosen.get("text", chosen.get("value"))
    if node.tag == "select":
        return decision(action("select_option", bid=bid, options=value))
    if node.attributes.get("type") in ("checkbox", "radio"):
        return decision(action("click", bid=bid))
    return decision(action("fill", bid=bid, value=value))


def _submit(node: LexborNode) -> LoopStep:
    """Submit a form as a user would: with Enter on its button, or in a field."""
    if node.tag == "form":
        node = node.css_first(_SUBMITS) or node.css_first("input:not([type=hidden])") or node
    elif node.tag not in ("input", "button"):
        form = node.parent
        while form and form.tag != "form":
            form = form.parent
        if form:
            return _submit(form)
    return decision(action("press", bid=node.attributes.get(UID_KEY), key_comb="Enter"))

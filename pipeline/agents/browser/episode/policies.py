"""The policies that choose the next action: a chat model, and a random baseline."""

import random
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pipeline.agent_api.context import AgentContext
from pipeline.agent_api.loop import LoopStep
from pipeline.agents.browser.episode import prompts
from pipeline.agents.browser.episode.loop import decision
from pipeline.agents.browser.episode.record import Episode, action, is_bid
from pipeline.agents.browser.episode.tree import FIELDS, Element
from pipeline.agents.schemas import TEXT, object_schema
from pipeline.media.messages import Message

if TYPE_CHECKING:
    from pipeline.agents.browser.episode.session import Session


@dataclass
class ChatPolicy:
    """A `Policy` that makes one model call for each step."""

    context: AgentContext
    vision: bool = False  # needs Settings.screenshots
    thoughts: bool = True

    async def __call__(self, episode: Episode, session: "Session") -> LoopStep:
        """Ask the model for the next actions."""
        episode["vision"] = self.vision

        async def prompt(_: list[LoopStep]) -> list[Message]:
            page = episode["page"]
            content: Any = prompts.question(episode, episode["steps"], page)
            if self.vision and "screenshot" in page:
                picture = {"type": "image", "image": page["screenshot"]}
                content = [picture, {"type": "text", "text": content}]
            system = prompts.system(episode, thoughts=self.thoughts)
            return [{"role": "system", "content": system}, {"role": "user", "content": content}]

        model = self.context.policy(prompt, schema=self._schema(session))
        return await model([], [spec.tool for spec in session.actions.values()])

    def _schema(self, session: "Session") -> dict[str, Any]:
        """Return a reply schema that allows only the actions and elements of this page."""
        labels, forms = prompts.labels(session.page["tree"]), []
        for spec in session.actions.values():
            suited = [
                labels[bid] for bid in labels if _applies_to(spec.name, session.elements[bid])
            ]
            needs_element = any(map(is_bid, spec.tool.parameters["required"]))
            if (needs_element and not suited) or not _is_possible(spec.name, session):
                continue
            bid = {"$ref": "#/$defs/bid"} if len(suited) == len(labels) else TEXT | {"enum": suited}
            properties = {
                k: bid if is_bid(k) else v
                for k, v in spec.parameters.items()
                if suited or not is_bid(k)
            }
            forms.append(
                object_schema({spec.name: spec.tool.parameters | {"properties": properties}})
            )
        thought = {"thought": TEXT | {"maxLength": 400}} if self.thoughts else {}
        shared = {"$defs": {"bid": TEXT | {"enum": [*labels.values()]}}} if labels else {}
        return object_schema(thought | {"action": {"anyOf": forms}}) | shared


def _is_possible(name: str, session: "Session") -> bool:
    if name in ("tab_focus", "tab_close"):
        return "tabs" in session.page
    if name in ("upload_file", "mouse_upload_file"):
        return bool(session.settings.uploads)
    return name != "answer_dialog" or bool(session.tabs.prompt)


def _applies_to(name: str, element: Element) -> bool:
    if name in ("fill", "clear"):
        return element.role in FIELDS and not element.options
    return name != "select_option" or element.role in ("combobox", "listbox")


@dataclass
class RandomPolicy:
    """A baseline: any element, used as its role suggests. It types a word of the goal."""

    rng: random.Random

    async def __call__(self, episode: Episode, session: "Session") -> LoopStep:
        """Pick a visible element at random, and an action that suits it."""
        if not session.visible:
            return decision(action("go_back"))
        bid = self.rng.choice(session.visible)
        element = session.elements[bid]
        if element.options:
            option = self.rng.choice(element.options)
            return decision(action("select_option", bid=bid, options=option))
        if _applies_to("fill", element):
            word = self.rng.choice(episode["goal"].split() or [""]).strip('".,')
            return decision(action("fill", bid=bid, value=word))
        return decision(action("click", bid=bid))

"""How a model is asked for skills, or for a workflow."""

from collections.abc import Sequence

from pipeline.agents.browser.episode.record import ENDINGS
from pipeline.agents.skills.calls import ACTIONS
from pipeline.agents.skills.learning.task_record import TaskRecord
from pipeline.agents.skills.library import Skills

_SKILLS = '''\
Turn what worked on a website into Python functions that do the same for other values.
- A function has typed parameters for what varies, a docstring, and two or more actions.
- It may use loops, conditions, f-strings and the calls below. It can't import anything.
- Element ids change, so use find.
- After the functions, write the last episode again as plain calls that use them.

Calls:
{calls}
find(role, name, nth=0): the id of an element
read_page(): the page as text

For a shop, the whole reply could be:
```python
def add_to_basket(product: str):
    """Put a product in the basket. Works from any page."""
    fill(find("searchbox", "Search"), product)
    press(find("searchbox", "Search"), "Enter")
    click(find("link", product))
    click(find("button", "Add to basket"))

add_to_basket("green tea")
```

{episodes}

Reply with one block of Python.'''
_WORKFLOW = """\
Turn what worked on a website into a workflow that helps with the same kind of task for other \
values. Give it a title line, then a few numbered steps that name the elements. Write what varies \
as {{placeholders}}.

{episodes}

Reply with the workflow alone."""


def for_skills(records: Sequence[TaskRecord], library: Skills) -> str:
    """Return the prompt that asks for functions which generalise these episodes."""
    # Those that the episode was offered, so that a stored one gives the request that it gave then.
    offered = {line.partition("(")[0]: line for line in records[-1].played["actions"]}
    calls = [line for name, line in offered.items() if name in ACTIONS and name not in library]
    calls += [f"{skill.call}: {skill.summary}" for skill in library.values()]
    return _SKILLS.format(calls="\n".join(calls), episodes=_episodes(records))


def for_workflow(records: Sequence[TaskRecord]) -> str:
    """Return the prompt that asks for a text workflow which generalises these episodes."""
    return _WORKFLOW.format(episodes=_episodes(records))


def advice(workflows: Sequence[str]) -> str:
    """Return the learnt workflows as an addition to the system prompt."""
    return "\n\n".join(["Workflows that worked on this site:", *workflows]) if workflows else ""


def _episodes(records: Sequence[TaskRecord]) -> str:
    """Format episodes without their final answers, which a model would copy into a skill."""
    return "\n\n".join(
        f"Episode for the goal: {record.played['goal']}\n"
        + "\n".join(line for line in record.cleaned or [] if line.partition("(")[0] not in ENDINGS)
        for record in records
    )

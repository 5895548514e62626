"""Count the MiniWoB++ tasks whose needed actions the browser agent has. It asks no model.

The tasks that need a position or a drag have a solution in miniwob_actions.js, for seed 0. Such a
task counts if its page rewards that solution. The others are taken to need only element ids.
For another version, put that first on PYTHONPATH and give this file to `python -P`.
"""

import argparse
import asyncio
from pathlib import Path

from pipeline.agents.browser.episode import chromium
from pipeline.agents.browser.episode.record import action
from pipeline.agents.browser.episode.session import open_session
from pipeline.agents.browser.episode.sites import miniwob, miniwob_tasks

SOLUTIONS = Path(__file__).with_suffix(".js").read_text()
MOST_STEPS = 200


async def failure(task: str) -> str | None:
    """Play a task's solution, and return why it was not rewarded."""
    site = miniwob(task, 0)
    async with open_session(site.url) as session:
        await site.opened(session)
        await session.evaluate(SOLUTIONS)
        await session.evaluate("task => { window.solving = solutions[task]() }", task)
        for _ in range(MOST_STEPS):
            if await site.finished(session):
                break
            if not (step := await session.evaluate("solving.next().value")):
                break
            if error := (await session.act(action(step[0], **step[1])))["error"]:
                return error
        reward = await site.score(session, None)
        return None if reward > 0 else f"the reward is {reward:g}"


async def count(chosen: list[str] | None) -> None:
    """Print each failure, and the totals."""
    async with chromium.hold():
        async with open_session("http://demo.test/") as session:
            hard = await session.evaluate(SOLUTIONS)
        played, solved = chosen or hard, 0
        for task in played:
            if why := await failure(task):
                print(f"{task}: {why}", flush=True)
            solved += not why
    tasks = len(miniwob_tasks())
    print(f"{tasks} tasks, of which {tasks - len(hard)} need only actions on elements")
    print(f"{solved} of {len(played)} that need a position or a drag were solved")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", help="play only these")
    asyncio.run(count(parser.parse_args().tasks))

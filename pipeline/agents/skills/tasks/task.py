"""One task, and its shell commands."""

import asyncio
import os
import signal
import tempfile
from contextlib import suppress

from pydantic import BaseModel, ConfigDict, Field

from pipeline.agents.skills.tasks.criteria import Criteria
from pipeline.errors import RunError
from pipeline.task.spec import Texts

_COMMAND_SECONDS = 1800  # a site in containers takes minutes to come back


class WebTask(BaseModel):
    """A goal on a website, with how to reset the site and check the result."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    task_id: str = Field(min_length=1, max_length=50)
    intent: str = Field(min_length=1)
    start_url: str
    family: str | None = None
    reset: str | None = None
    check: str | None = None
    eval: Criteria | None = None
    storage_state: str | None = None
    allow_origins: Texts = []
    folder: str = "."  # where the commands run

    @property
    def login(self) -> str | None:
        """The path of the task's `storage_state`, if it has one."""
        return self.storage_state and os.path.join(self.folder, self.storage_state)


async def run_command(command: str, folder: str, fine: tuple[int, ...], **variables: str) -> int:
    """Run a shell command with these environment variables, and return its exit code.

    A code that is not in `fine` stops the run, since the site's state is then unknown.
    """
    variables = {
        k: v.replace("\0", "").encode(errors="replace").decode() for k, v in variables.items()
    }
    with tempfile.TemporaryFile() as output:  # not a pipe, which a server started here would hold
        process = await asyncio.create_subprocess_shell(
            command,
            cwd=folder,
            env=os.environ | variables,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            code = await asyncio.wait_for(process.wait(), _COMMAND_SECONDS)
        except TimeoutError:
            raise RunError(f"`{command}` did not end in {_COMMAND_SECONDS} s.") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if code not in fine:
            output.seek(0)
            said = output.read().decode(errors="replace").strip()[-500:]
            raise RunError(f"`{command}`, run in {folder}, ended with code {code}: {said}")
        return code

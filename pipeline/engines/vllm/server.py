"""One `vllm serve` process."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp

from pipeline.engines.startup import StartProgress
from pipeline.errors import StartError
from pipeline.sandbox import supervisor
from pipeline.task.model import Model

_HOST = "127.0.0.1"
_SHOWN_LINES = 30


def _flags(args: dict[str, Any]) -> Iterator[str]:
    for name, value in args.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            # These two are switches without a --no- form.
            if value or name not in ("disable_log_stats", "aggregate_engine_logging"):
                yield f"--{flag}" if value else f"--no-{flag}"
            continue
        yield f"--{flag}"
        for item in value if isinstance(value, list) else [value]:
            yield json.dumps(item) if isinstance(item, dict) else str(item)


class VllmServer:
    """A `vllm serve` process on a free loopback port. It can be started again after it dies."""

    def __init__(self, model: Model, args: dict[str, Any], gpus: list[str], log: Path) -> None:
        self.model, self.gpus, self.log = model, gpus, log
        self._args = args
        # Bound but not listening, this keeps the port from others while vLLM starts.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind((_HOST, 0))
        self._port = self._reserved.getsockname()[1]
        if sys.platform != "linux":  # elsewhere it would keep the port from vLLM too
            self._reserved.close()
        self.url = f"http://{_HOST}:{self._port}"
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def running(self) -> bool:
        """Whether the process is alive."""
        return self._process is not None and self._process.poll() is None

    async def start(self, timeout: float) -> None:
        """Start the process, and wait until it is ready, or `timeout` s pass without progress."""
        args = {**self._args, "host": _HOST, "port": self._port}
        environment = {key: value for key, value in os.environ.items() if key != "VLLM_API_KEY"}
        if isinstance(token := args.pop("hf_token", None), str):  # vLLM logs its arguments
            environment["HF_TOKEN"] = token
        if self.gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(self.gpus)
            environment.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as nvidia-smi counts
        command = ["vllm", "serve", self.model.id, *_flags(args)]
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-I", supervisor.__file__, str(os.getpid()), *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,  # Ctrl-C is for us: we still need the server to drain
            )
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            progress = StartProgress(self.model, timeout)
            while self.running:
                if await self._is_healthy():
                    return
                progress.look(log.read().decode(errors="replace").splitlines())
                if progress.is_stalled:
                    await self._end()
                    what = f"made no progress for {timeout:g} s (base_config.start_timeout)"
                    raise StartError(self.ending(f"{what} and was ended"))
                await asyncio.sleep(0.2)
        raise StartError(self.ending("did not start"))

    async def _is_healthy(self) -> bool:
        timeout = aiohttp.ClientTimeout(total=5)
        with suppress(aiohttp.ClientError, TimeoutError):
            async with aiohttp.request("GET", f"{self.url}/health", timeout=timeout) as response:
                return response.status == 200
        return False

    async def wait(self) -> None:
        """Return when the process has ended."""
        while self.running:
            await asyncio.sleep(0.05)

    def ending(self, what: str) -> str:
        """Return the message for a process that ended, with the end of its log."""
        with self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - 2**16))
            lines = log.read().decode(errors="replace").splitlines()
        # A worker's error, which is the cause, is followed by a long traceback of its parent.
        earlier = [line for line in lines[:-_SHOWN_LINES] if "Error: " in line][-1:]
        shown = "\n".join(f"  {line[:500]}" for line in (*earlier, *lines[-_SHOWN_LINES:]))
        code = self._process and self._process.returncode
        where = f" on GPU {'+'.join(self.gpus)}" if self.gpus else ""
        return (
            f"vLLM for {self.model.id}{where} {what} (exit code {code}). "
            f"The end of {self.log}:\n{shown}"
        )

    async def stop(self) -> None:
        """End the process and its workers, and free the port."""
        await self._end()
        self._reserved.close()

    async def _end(self) -> None:
        if self._process is not None:
            self._process.terminate()
            await self.wait()

"""The process that watches a run, since no code of the run works while a thread holds the GIL.

It reads the calls in progress from shared memory, and the run's signals from its standard input.
This file runs as a script with each run, so it imports little, and nothing of Stepmill.
"""

import mmap
import os
import select
import struct
import sys
import time

# A call: when it began (0 for none), its thread's two ids, its function, and its row's id.
SLOT = struct.Struct("dQQ132s100s")
SLOTS = 2048
HEARTBEAT = SLOT.size * SLOTS  # the place of a byte that changes while Python code can run
SIZE = HEARTBEAT + 1  # after this, the file holds what `faulthandler` writes at a crash
TICK_SECONDS = 0.25

_SIGINT, _SIGKILL, _TERMINATING = 2, 9, (1, 15)
_SILENT_SECONDS = 3  # without a heartbeat, before a signal is taken to be unheard
_CLOSING_SECONDS = 30  # for a run that has heard its signal, to stop its models
_REMEDY = "With `processes=True` and a `timeout` on the function, only that row would fail."


class Call:
    """A call in progress, read from its slot."""

    def __init__(self, memory: mmap.mmap, slot: int) -> None:
        self.began, self.ident, self.thread, *texts = SLOT.unpack_from(memory, slot * SLOT.size)
        function, row = (text.rstrip(b"\0").decode(errors="replace") for text in texts)
        self.function, self.row = function, row

    def __str__(self) -> str:
        text = f'{self.function} on the row "{self.row}"' if self.row else self.function
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def calls_in(memory: mmap.mmap, slots: int = SLOTS) -> list[Call]:
    """Return the calls in progress, the oldest first."""
    used = (n for n in range(slots) if SLOT.unpack_from(memory, n * SLOT.size)[0])
    calls = [Call(memory, slot) for slot in used]
    return sorted((call for call in calls if call.began), key=lambda call: call.began)


def _listed(calls: list[Call]) -> str:
    oldest = {call.function: call for call in reversed(calls)}
    others = len(calls) - len(oldest)
    return ", ".join(map(str, oldest.values())) + (f" and {others} more calls" if others else "")


def _say(text: str) -> None:
    start = "\r\x1b[K\x1b[?25h" if os.isatty(2) else ""  # a progress bar has hidden the cursor
    try:
        if select.select([], [2], [], 0)[1]:
            os.write(2, f"{start}{text}\n".encode())
    except OSError:
        pass


def _cpu_ticks(run: int) -> dict[int, int]:
    """By thread. Without Linux's /proc it is empty."""
    ticks = {}
    try:
        for thread in os.listdir(f"/proc/{run}/task"):
            with open(f"/proc/{run}/task/{thread}/stat", "rb") as file:
                ticks[int(thread)] = sum(map(int, file.read().rpartition(b")")[2].split()[11:13]))
    except OSError:
        pass
    return ticks


def _why_frozen(run: int, memory: mmap.mmap, before: dict[int, int]) -> str:
    """The thread that holds the GIL is the one that has used the CPU since `before`."""
    used = {thread: ticks - before.get(thread, 0) for thread, ticks in _cpu_ticks(run).items()}
    calls = calls_in(memory)
    if busy := [call for call in calls if used.get(call.thread, 0) > sum(used.values()) / 2]:
        return f"{busy[0]} holds Python's interpreter, as a runaway regex does. {_REMEDY}"
    running = f" In progress: {_listed(calls)}. {_REMEDY}" if calls else ""
    return f"something holds Python's interpreter, as a runaway regex does.{running}"


def _report_crash(memory: mmap.mmap, file: int) -> None:
    calls, dump = calls_in(memory), os.pread(file, 2**20, SIZE).decode(errors="replace")
    if crashed := [call for call in calls if f"Current thread 0x{call.ident:016x}" in dump]:
        cause = dump.partition("\n")[0].rpartition(": ")[2]
        _say(f"Stopped: {crashed[0]} crashed Python ({cause}).")
    elif calls:
        _say(f"Stopped: the process ended or was killed during {_listed(calls)}.")
    if calls:
        _say("With `processes=True` on a function, its crash fails only that row.")


def watch(run: int, file: int, grace: float, patience: float) -> None:
    """Warn when the run has been frozen for `patience` seconds, and kill it if it can't stop."""
    memory = mmap.mmap(file, SIZE)
    clock = last_beat = 0.0  # this clock stands still while the job is suspended
    deadline, is_asked, is_told = float("inf"), False, False
    beat, before = memory[HEARTBEAT], _cpu_ticks(run)
    while os.getppid() == run:
        began = time.monotonic()
        if select.select([0], [], [], TICK_SECONDS)[0]:
            if not (signals := os.read(0, 256)):
                break
            is_told = is_told and is_asked
            for number in signals:
                if number in _TERMINATING:
                    deadline = min(deadline, clock + grace)
                elif number == _SIGINT and is_asked:
                    deadline = min(deadline, clock)
                is_asked = is_asked or number == _SIGINT or number in _TERMINATING
        clock += min(time.monotonic() - began, 4 * TICK_SECONDS)
        if memory[HEARTBEAT] != beat:
            beat, last_beat, is_told, before = memory[HEARTBEAT], clock, False, {}
        elif not before and clock - last_beat > 2 * TICK_SECONDS:
            before = _cpu_ticks(run)
        is_deaf = clock - last_beat > _SILENT_SECONDS
        if clock >= deadline + (1 if is_deaf else _CLOSING_SECONDS):
            why = _why_frozen(run, memory, before) if is_deaf else "it did not stop in time."
            _say(f"Killed the run: {why}\nThe same command goes on from the stored replies.")
            os.kill(run, _SIGKILL)
            return
        if not is_told and (is_deaf if is_asked else clock - last_beat > patience):
            again = " Ctrl-C again ends the run." if is_asked else ""
            _say(f"Warning: the run stands still: {_why_frozen(run, memory, before)}{again}")
            is_told = True
    _report_crash(memory, file)


if __name__ == "__main__":
    watch(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4]))

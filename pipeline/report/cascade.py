"""Say what each cascade of a run has saved, or why it has saved nothing."""

from collections.abc import Iterator
from typing import Any


def cascade_lines(run: dict[str, Any]) -> Iterator[str]:
    """Yield a line for each cascade that has found its threshold, or found that there is none."""
    for name, step in run["steps"].items():
        if not (found := step.get("cascade")) or not found["rows"]:
            continue
        small, rows = run["steps"][found["small_step"]]["model"], found["rows"]
        promise = f"{found['agreement'] * 100:g}% agreement"
        if saved := found["calls_saved"]:
            yield (
                f"{name}: {small} answered {saved:,} of {rows:,} rows, from confidence "
                f"{found['threshold']:.8g} up, which saved {saved / rows:.1%} of the calls to "
                f"{step['model']}. A sample of {found['sampled']:,} passed the test for {promise}."
            )
            continue
        why = f"a sample of {found['sampled']:,} did not show that {small} is good enough"
        why += f" for {promise}"
        if found["without_confidence"] == rows:
            why = f"{small} gave no confidence"
        elif found["sampled"] + found["without_confidence"] == rows:
            why = f"so few rows can't show that {small} is good enough for {promise}"
        yield f"{name}: all {rows:,} rows went to {step['model']}, because {why}."


def cascade_warnings(run: dict[str, Any]) -> Iterator[str]:
    """Yield a warning for each cascade whose small model has left rows without a confidence."""
    for name, step in run["steps"].items():
        if (found := step.get("cascade")) and found["without_confidence"]:
            yield (
                f'the small model of step "{name}" gave no confidence for '
                f"{found['without_confidence']:,} of {found['rows']:,} rows, so they went to the "
                "large one. A cascade needs log probabilities. If requests failed, the entries of "
                f'step "{found["small_step"]}" have the error.'
            )

"""The result of `stepmill estimate`, and its text."""

from collections.abc import Iterator
from typing import Any

from pipeline.records.columns import aligned
from pipeline.report import notebook
from pipeline.report.text import printable
from pipeline.task.price import money

_COLUMNS = {
    "cached": "cached",
    "new": "new",
    "waiting": "waiting",
    "requests": "requests",
    "tokens in": "prompt_tokens",
    "tokens out": "completion_tokens",
}


class Estimate(dict[str, Any]):
    """What `stepmill estimate --json` prints. As text, it is what the command prints without."""

    def __str__(self) -> str:
        steps = {name: step for name, step in self["steps"].items() if step["model"]}
        rows = [["step", *_COLUMNS, "cost"]]
        for name, step in steps.items():
            cost = "-" if step["cost"] is None else money(step["cost"])
            rows.append([name, *(f"{step[key]:,}" for key in _COLUMNS.values()), cost])
        return printable("\n".join([aligned(rows), "", *_verdict(steps)]))

    def _repr_html_(self) -> str:
        return notebook.page(notebook.text_block(str(self)))


def _verdict(steps: dict[str, Any]) -> Iterator[str]:
    buying = {name: step for name, step in steps.items() if step["requests"] or step["waiting"]}
    if not buying:
        yield "The journal answers every request, so a run would buy nothing."
        return
    costs = [step["cost"] for step in buying.values() if step["cost"] is not None]
    cost = f", and cost about {money(sum(costs))}" if costs else ""
    yield f"A run would make about {sum(s['requests'] for s in buying.values()):,} requests{cost}."
    if names := ", ".join(name for name, step in buying.items() if step["cost"] is None):
        yield f"No price is known for: {names}. Give a role `price: [IN, OUT]`."
    if names := ", ".join(name for name, step in buying.items() if step.get("cascade")):
        yield (
            f"A cascade may need fewer, in: {names}. Until its sample is answered, the rows that "
            "it would save count as requests to the large model."
        )
    if names := ", ".join(name for name, step in buying.items() if not step["scaled_from"]):
        yield (
            f"No stored reply shows the tokens of: {names}. Their replies count as max_tokens, and "
            "their drops and fan-outs are not known. Run `stepmill preview` for a closer figure."
        )

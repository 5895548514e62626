"""Say before a run how a model's endpoints will be used."""

from yarl import URL

from pipeline.engines.endpoint.dialects import DIALECTS, OPEN_TURN
from pipeline.engines.endpoint.proxy import proxy_for
from pipeline.errors import RunError
from pipeline.task.model import Model
from pipeline.task.task import Task

_OURS = ("structured_outputs", "logprobs", "top_logprobs")  # in a step with labels


def describe_service(model: Model, task: Task) -> str:
    """Return the line of `stepmill check` for a model that has endpoints."""
    steps, lacks = [step for step in task.steps if step.model is model], DIALECTS[model.api].lacks
    parts = [f"{model.id} on {len(model.endpoints)} endpoint(s)."]
    if model.api != "vllm":
        parts.append(f"Its api is {model.api}.")
    asked = {
        name for step in steps for name in step.sampling if not step.labels or name not in _OURS
    }
    if "logprobs" in lacks and any(step.labels for step in steps):
        parts.append(
            "It gives no log probabilities, so its labels have no probabilities or confidence. "
            "A cascade needs them from its small model."
        )
    if unused := sorted(asked & lacks):
        parts.append(f"It takes no {', '.join(unused)}, so that is left out.")
    if lacks & OPEN_TURN and any(step.spec.oasis for step in steps):
        parts.append("The run would stop: oasis needs vLLM.")
    try:
        if proxy := next(filter(None, (proxy_for(URL(url)) for url in model.endpoints)), None):
            parts.append(f"It is reached through the proxy {proxy.origin()}.")
    except RunError as error:
        parts.append(f"On this machine the run would stop: {error}")
    return " ".join(parts)

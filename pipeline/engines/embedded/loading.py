"""What loading a chat model and a pooling model have in common."""

import gc
from typing import Any, NamedTuple

import torch
import transformers

from pipeline.task.model import Model


class LoadOptions(NamedTuple):
    """Where a model's files come from, and where and in what precision it runs."""

    source: dict[str, Any]  # keyword arguments of `from_pretrained`
    device: str
    dtype: str


def prepare_loading(model: Model) -> LoadOptions:
    """Free an earlier phase's model, silence transformers, and return this model's options."""
    gc.collect()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = {
        "revision": model.args.get("revision"),
        "trust_remote_code": model.args.get("trust_remote_code", False),
        "token": model.args.get("hf_token"),
    }
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    dtype = model.args.get("dtype", "auto")
    # On a CPU, half precision takes several times as long.
    return LoadOptions(source, device, "float32" if dtype == "auto" and device == "cpu" else dtype)

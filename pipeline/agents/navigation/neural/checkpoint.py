"""Read and write neuagent.safetensors: the best weights, and the state for resuming training."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from pipeline.agents.navigation import files
from pipeline.agents.navigation.neural.network import Tensor
from pipeline.agents.navigation.walking.derived_files import check_file_format
from pipeline.agents.navigation.walking.site import Site
from pipeline.errors import ConfigError
from pipeline.records.stored import file_digest, replacing

FILE, FORMAT = "neuagent.safetensors", 1


@dataclass(frozen=True)
class Epoch:
    """One epoch's training loss and validation scores."""

    loss: float
    success: float  # on the valid split, with a beam of 1
    pages: float  # looked at there


@dataclass
class Checkpoint:
    """The state of training. `parts` has the "best" and "latest" weights, and "adam"'s moments."""

    settings: dict[str, Any]
    sources: dict[str, str]  # the digests of the files that it learnt from, by name
    epochs: list[Epoch] = field(default_factory=list)
    parts: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    @property
    def best(self) -> int:
        """The best epoch, from 1: the highest success, and then the fewest pages looked at."""
        ranks = [(epoch.success, -epoch.pages) for epoch in self.epochs]
        return ranks.index(max(ranks)) + 1

    def write(self, path: Path) -> None:
        """Save the checkpoint atomically."""
        facts = {"format": FORMAT, "settings": self.settings, "sources": self.sources}
        facts["epochs"] = list(map(asdict, self.epochs))
        tensors = {f"{p}/{k}": v.cpu() for p, own in self.parts.items() for k, v in own.items()}
        with replacing(path) as draft:  # one key: several are written in any order
            draft.write_bytes(save(tensors, {"stepmill": json.dumps(facts)}))


def read_checkpoint(path: Path) -> Checkpoint:
    """Load a checkpoint, or raise ConfigError."""
    parts: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {}).get("stepmill", "{}"))
            check_file_format(path, facts, FORMAT)
            for name in file.keys():  # noqa: SIM118  it is no mapping
                part, _, key = name.partition("/")
                parts.setdefault(part, {})[key] = file.get_tensor(name)
    except (SafetensorError, OSError) as error:
        raise ConfigError(f"{path} can't be read: {error}. Train again with --fresh.") from None
    epochs = [Epoch(**epoch) for epoch in facts["epochs"]]
    return Checkpoint(facts["settings"], facts["sources"], epochs, parts)


def sources(site: Site, hops: int) -> dict[str, str]:
    """Return the digests of the files that training reads, by name."""
    queries = files.queries_file(site.folder, hops)
    return {files.WIKI: site.digest, queries.name: file_digest(queries) if queries.exists() else ""}


def check_sources(state: Checkpoint, site: Site) -> None:
    """Refuse a checkpoint from an earlier build, whose training pages may now be test pages."""
    if state.sources != sources(site, state.settings["hops"]):
        raise ConfigError(
            f"{site.folder / FILE} was trained on an earlier build. Train again with --fresh."
        )

"""One review of one run: its sample, its labels, and what they show."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pipeline.errors import ConfigError
from pipeline.records.row import Record
from pipeline.report.page.blocks import Block
from pipeline.report.page.files import RunFiles
from pipeline.report.page.review.content import blocks_of, content_of, key_of, media_digest
from pipeline.report.page.review.estimates import estimates
from pipeline.report.page.review.labels import NAME, Labels
from pipeline.report.page.review.population import Population, Settings
from pipeline.report.page.review.sample import Candidate, Stratum, showing_order
from pipeline.report.page.thumbnails import media_roots


class Shown(NamedTuple):
    """A row as it is put before the user."""

    blocks: list[Block]
    fields: Record  # what its label stores of it


class Review:
    """The rows to label in a run, in order, and the labels that they have."""

    def __init__(
        self,
        files: RunFiles,
        seed: int | None = None,
        shown: list[str] | None = None,
        hidden: list[str] | None = None,
    ) -> None:
        if NAME in files.run["files"]:
            raise ConfigError(
                f"{files.folder / NAME} is written by the task, and `stepmill review` needs that "
                "name. Give the task's file another, and run it again."
            )
        self.files, self.labels = files, Labels(files.folder)
        last = self.labels.last
        earlier = Settings(last["seed"], last["shown"], last["hidden"]) if last else Settings()
        given = Settings(earlier.seed if seed is None else seed, shown or (), hidden or ())
        self.population = Population(files, earlier, given)
        self.strata = self.population.strata()
        self.rows: dict[str, tuple[Stratum, Candidate]] = {}  # by key; equal rows are shown once
        for stratum, row in showing_order(self.strata, given.seed):
            self.rows.setdefault(row.key, (stratum, row))
        self._media: dict[str, str] = {}

    def show(self, key: str) -> Shown:
        """Return a sampled row. Nothing in it tells its stratum."""
        stratum, row = self.rows[key]
        record, scanned = (self.files.fetch(row.location, exact=x) for x in (True, False))
        parts = self.population.parts(scanned, stratum) if scanned else []
        if record is None or key_of(content_of(parts)) != key:
            raise ConfigError(
                f"the files in {self.files.folder} have changed. Reload once the run is done."
            )
        parts = self.population.parts(record, stratum)
        blocks = blocks_of(parts)
        self._media[key] = media_digest(blocks, media_roots(self.files))
        fields = {"key": key, "media": self._media[key], "id": record["user_data"].get("id")}
        return Shown(
            blocks, {**fields, **self.population.settings._asdict(), "content": content_of(parts)}
        )

    def label(self, key: str) -> Record | None:
        """Return the label of a sampled row, unless it has none or its images have changed."""
        if key not in self.labels.by_key:
            return None
        if key not in self._media:
            self.show(key)
        return self.labels.by_key[key].get(self._media[key])

    def labelled(self) -> list[str]:
        """Return the keys of the sampled rows that have a label, the latest last."""
        return [key for key in self.labels.by_key if key in self.rows and self.label(key)]

    def notes(self) -> Iterator[str]:
        """Yield what the user should know before labelling."""
        population, labels = self.population, self.labels
        rows = {
            kind: sum(s.rows for s in self.strata if s.kind == kind) for kind in ("kept", "dropped")
        }
        yield f"The run kept {rows['kept']:,} rows and dropped {rows['dropped']:,}."
        if labels.by_key:
            yield f"{len(self.labelled()):,} of {len(labels.by_key):,} labels fit its sample."
        if lines := ", ".join(map(str, labels.unreadable[:10])):
            yield f"Warning: {labels.path} has lines that can't be read, and don't count: {lines}."
        if names := ", ".join(population.hidden):
            yield f"Hidden, so that you judge blind: {names}. --show NAME shows one."
        if names := ", ".join(population.suspect):
            yield (
                f"Shown as for your earlier labels, though they may tell which rows were kept: "
                f"{names}. After --hide NAME, the rows need new labels."
            )
        if (
            self.strata
            and all(s.names is not None for s in self.strata if s.kind == "dropped")
            and rows["dropped"]
        ):
            yield "Steps after the last filter add to the rows, so a complete row is a kept one."

    def results(self) -> dict[str, Any]:
        """Return the estimates, as the scripts of both pages take them."""
        found = estimates(self.strata, lambda _, row: (self.label(row.key) or {}).get("label"))
        steps = self.files.run["steps"].values()
        return found | {
            "labels": sum(map(len, self.labels.by_key.values())),
            "unreadable": self.labels.unreadable[:10],
            "matching": len(self.labelled()),
            "failed": sum(s["failed"] for s in steps if "block" not in s.get("flow", {})),
        }


def reviewed(files: RunFiles) -> dict[str, Any] | None:
    """For the report: a run's estimates, or why there are none, or None if it has no labels."""
    if not (files.folder / NAME).is_file() or NAME in files.run["files"]:
        return None
    try:
        return Review(files).results()
    except ConfigError as error:
        return {"problem": str(error)}

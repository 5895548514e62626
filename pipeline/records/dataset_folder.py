"""Tell a data set's own files from what its writer, an editor or the system put beside them."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from pipeline.errors import ConfigError
from pipeline.records import journal
from pipeline.records.readers import is_data, is_document, is_image, read_rows
from pipeline.records.readers.document_rows import holds_rows
from pipeline.records.readers.entries import warn_once
from pipeline.records.readers.text_file import file_ending
from pipeline.records.remote import as_path

PUSH_NOTE = ".stepmill-push.json"  # what `stepmill push` has written, and whether that is all
_SYSTEM_FILE = re.compile(
    r"~\$.*|.*~|#.*#|.*\.(bak|crc|lock|orig|swp|tmp)|thumbs\.db|desktop\.ini"
    r"|_(success|(common_)?metadata|(committed|started)_.*)|cache-[0-9a-f]{16}.*\.arrow",
    re.IGNORECASE,
)
_SYSTEM_FOLDERS = frozenset(
    ("$RECYCLE.BIN", "@eaDir", "__MACOSX", "_delta_log", "_spark_metadata", "_temporary")
)
_DESCRIPTION = re.compile(
    r"dataset_(infos?|dict)\.json|dataset-metadata\.json|datapackage\.json|croissant\.json"
)
_NOTES = re.compile(r"(readme|licen[cs]e|copying|notice|citation|changelog)(\.\w+)?", re.IGNORECASE)
_SPLIT = re.compile(r"(?<![a-z])(?:(train|test|val)(?:ing|id|idation)?|(dev|eval))(?![a-z])")
_CARD = re.compile(r"\s*---\s*\n(.*?)\r?\n---", re.DOTALL)
_UNREAD_SHARD = re.compile(r"\.(mds|tar|tfrecords?|array_record)([-.][^/]*)?$")
_SHARD_INDEX = re.compile(r"(^|[/_])(index|features|metadata|stats|sizes|info)\.json$")
_ARROW = ("arrow", "feather")
_MAX_DESCRIPTION_BYTES = 2**22
_MAX_COMPARED_FILES = 20


def is_description(name: str) -> bool:
    """Tell by its name whether a file describes a data set, and holds none of its rows."""
    return bool(_DESCRIPTION.fullmatch(os.path.basename(name)))


def is_run_folder(folder: Path) -> bool:
    """Tell whether a run wrote this folder, even if its journal was removed."""
    return (folder / journal.NAME).exists() or "media_roots" in _json_object(folder / "run.json")


def folder_files(folder: Path, names: list[str]) -> list[str]:
    """Choose, of the files below a folder, its images, its data files or else its documents."""
    _check_spark_output(folder)
    if _json_object(folder / PUSH_NOTE).get("finished") is False:
        raise ConfigError(f"{folder}: the push to it has not finished. Run `stepmill push` again.")
    runs = tuple(
        name.removesuffix("run.json")
        for name in names
        if name.endswith("/run.json") and is_run_folder(as_path(name).parent)
    )
    kept = [n for n in names if not _in_system_folder(n.removeprefix(f"{folder}/"))]
    kept = [n for n in kept if not n.startswith(runs)]
    kept = _without_descriptions([n for n in kept if not _is_system_file(n)])
    card = _card(folder)
    if listed := _listed_in_card(folder, card, kept):
        return listed
    images, data, documents = (
        [name for name in kept if test(Path(name))] for test in (is_image, is_data, is_document)
    )
    is_described = bool(card) or any(map(is_description, names))
    # Beside other files, Arrow files are most likely a cache of them.
    others = [name for name in data if file_ending(Path(name)) not in _ARROW]
    data = others if others or (images and not is_described) else data
    if len(images) >= len(data) and images:
        chosen, kind = images, "images"
    elif data:
        _refuse_unread_shards(folder, data, kept)
        _check_saved_splits(folder, names)
        chosen, kind = _without_summaries(data), "data files"
        _check_splits(folder, chosen, is_described=is_described)
        _warn_of_copies(folder, chosen)
    elif all(map(_is_notes, documents)) and len(documents) < len(kept):
        return []  # a README is not the data of a folder whose other files have no reader
    else:
        chosen, kind = documents, "documents"
    taken = {*chosen, *(data if kind == "data files" else ())}
    if chosen and (left := _counted(name for name in kept if name not in taken)):
        remedy = "A glob picks others."
        if tables := [name for name in data if kind == "images" and Path(name).stem == "metadata"]:
            remedy = f"For its columns, read {min(tables)}, and give the step `images: file_name`."
        warn_once(f"{folder}: the rows are its {kind}, not {left}. {remedy}")
    return chosen


def glob_files(pattern: str, names: list[str]) -> list[str]:
    """Choose, of the files that a glob matches, those that hold rows, or else the documents."""
    named = _SYSTEM_FOLDERS.intersection(pattern.split("/"))
    kept = [n for n in names if not _is_system_file(n) and (named or not _in_system_folder(n))]
    kept = _without_descriptions(kept) or names
    documents = {name for name in kept if _is_prose(as_path(name))}
    if all(map(_is_notes, documents)):
        return [name for name in kept if not _is_notes(name)] or kept
    rest = [name for name in kept if name not in documents]
    if rows := [name for name in rest if is_data(Path(name)) or is_document(Path(name))]:
        raise ConfigError(
            f"{pattern} matches both rows, as in {rows[0]}, and documents, such as "
            f"{min(documents, key=lambda name: (_is_notes(name), name))}. Match one kind."
        )
    if left := _counted(rest):
        warn_once(f"{pattern}: the rows are the documents, not {left}.")
    return list(documents)


def _inside(name: object, folder: Path) -> str:
    return os.path.relpath(str(name), str(folder))


def _is_system_file(name: str) -> bool:
    return bool(_SYSTEM_FILE.fullmatch(os.path.basename(name)))


def _in_system_folder(name: str) -> bool:
    return not _SYSTEM_FOLDERS.isdisjoint(name.split("/")[:-1])


def _is_notes(name: str) -> bool:
    return bool(_NOTES.fullmatch(os.path.basename(name))) and not is_data(Path(name))


def _is_prose(path: Path) -> bool:
    with suppress(OSError, EOFError):  # the reader reports it
        return is_document(path) and not holds_rows(path)
    return False


def _counted(names: Iterable[str]) -> str:
    """Count files by their endings, less those that nobody would miss."""
    endings = Counter(file_ending(Path(name)) for name in names if not _is_notes(name))
    shown = [f"{count:,} .{ending}" for ending, count in endings.most_common(6) if ending]
    return f"the other files ({', '.join(shown)})" if shown else ""


def _json_object(path: Path) -> dict[str, Any]:
    """Return the one object that a small file holds. For any other file it is empty."""
    with suppress(OSError, ValueError, RecursionError):
        if path.stat().st_size <= _MAX_DESCRIPTION_BYTES:
            value = json.loads(path.read_bytes())
            return value if isinstance(value, dict) else {}
    return {}


def _without_descriptions(names: list[str]) -> list[str]:
    """In a folder from `save_to_disk`, keep only the files that its `state.json` lists."""
    saved: dict[str, set[str]] = {}
    for name in (name for name in names if os.path.basename(name) == "state.json"):
        if (files := _json_object(as_path(name)).get("_data_files")) is not None:
            folder = os.path.dirname(name)
            saved[folder] = {os.path.join(folder, file["filename"]) for file in files}
            if missing := sorted(file for file in saved[folder] if not as_path(file).is_file()):
                raise ConfigError(f"{missing[0]} is missing from the data set. Copy it again.")
    return [
        name
        for name in names
        if not is_description(name) and name in saved.get(os.path.dirname(name), (name,))
    ]


def _without_summaries(names: list[str]) -> list[str]:
    """Leave out a JSON file such as `stats.json`: one object, with none of the rows' fields."""
    plain = [name for name in names if name.lower().endswith(".json")]
    if not plain or len(plain) > _MAX_COMPARED_FILES:
        return names
    # Spark names its JSON Lines files .json, and one of them may hold a single row.
    objects = {name: keys for name in plain if (keys := _json_object(as_path(name)).keys())}
    rest = (name for name in names if name not in objects)
    compared = map(as_path, islice(rest, _MAX_COMPARED_FILES))
    entries = (entry for path in compared for entry in islice(read_rows(path), 20))
    fields = {key for _, row in entries if isinstance(row, dict) for key in row} if objects else ()
    left = [name for name, keys in objects.items() if fields and keys.isdisjoint(fields)]
    for name in left:
        warn_once(f"{name} is left out: it is one object, with no field of the other rows.")
    return [name for name in names if name not in left]


def _card(folder: Path) -> dict[str, Any]:
    """Return the front matter of a Hugging Face data set card, if it describes the data."""
    with suppress(OSError, ValueError, yaml.YAMLError):
        match = _CARD.match((folder / "README.md").read_bytes().decode("utf-8-sig"))
        card = yaml.safe_load(match[1]) if match else None
        if isinstance(card, dict) and card.keys() & {"configs", "dataset_info"}:
            return card
    return {}


def _card_splits(card: dict[str, Any]) -> Iterator[list[str]]:
    """Yield the globs of each split of each configuration."""
    for config in card.get("configs") or ():
        files = config.get("data_files") or []
        files = [files] if isinstance(files, str) else files
        if plain := [entry for entry in files if isinstance(entry, str)]:
            yield plain
        for paths in (entry["path"] for entry in files if isinstance(entry, dict)):
            yield [paths] if isinstance(paths, str) else list(paths)


def _listed_in_card(folder: Path, card: dict[str, Any], names: list[str]) -> list[str]:
    splits: dict[tuple[str, ...], str] = {}  # the files that are there, and a glob for them
    with suppress(AttributeError, KeyError, TypeError):  # a card that `datasets` would refuse too
        for globs in _card_splits(card):
            # A star of fnmatch crosses folders by itself.
            flat = [os.path.normpath(pattern).replace("**/", "*") for pattern in globs]
            files = tuple(
                name
                for name in names
                if any(fnmatchcase(_inside(name, folder), pattern) for pattern in flat)
                and not _is_notes(name)
            )
            if files and all(is_data(Path(name)) for name in files):
                splits.setdefault(files, globs[0])
    if len(splits) > 1:
        raise _several_splits(folder, splits.values())
    return list(next(iter(splits), ()))


def _refuse_unread_shards(folder: Path, data: list[str], names: list[str]) -> None:
    """MosaicML, TensorFlow and WebDataset put JSON about their shards beside them."""
    shard = next(filter(_UNREAD_SHARD.search, names), None)
    if shard and all(_SHARD_INDEX.search(name) for name in data):
        raise ConfigError(
            f"{folder}: its rows are in files such as {os.path.basename(shard)}, which are not "
            "read. Convert them to Parquet or JSON Lines."
        )


def _check_saved_splits(folder: Path, names: list[str]) -> None:
    """Refuse to mix the splits of one or more `DatasetDict`, at any depth."""
    lists = [as_path(name) for name in sorted(names) if name.endswith("/dataset_dict.json")]
    splits = [
        path.parent / split for path in lists for split in _json_object(path).get("splits", ())
    ]
    there = [_inside(split, folder) for split in splits if split.is_dir()]
    if len(there) > 1:
        raise _several_splits(folder, there)


def _check_splits(folder: Path, names: list[str], *, is_described: bool) -> None:
    """Refuse to mix a data set's splits. Files that are only named like splits get a warning."""
    splits: dict[str, str] = {}
    for name in sorted(_inside(name, folder) for name in names):
        if found := _SPLIT.search(name.lower()):
            splits.setdefault(found[1] or found[2], shard_glob(name))
    if len(splits) > 1 and is_described:
        raise _several_splits(folder, splits.values())
    if len(splits) > 1:
        named = " and ".join(splits.values())
        warn_once(f"{folder}: {named} are read together. For one split, name its files.")


def shard_glob(name: str) -> str:
    """Return a glob for the files whose names differ from this one only in their numbers."""
    return re.sub(r"\d[^/]*(?=\.[a-z][^/]*$)", "*", name, count=1)


def _several_splits(folder: Path, globs: Iterable[str]) -> ConfigError:
    choices = "".join(f'\n  "{folder / pattern}"' for pattern in islice(globs, 20))
    return ConfigError(f"{folder} holds several splits. Name the one to read:{choices}")


def _warn_of_copies(folder: Path, names: list[str]) -> None:
    by_stem = defaultdict(list)
    for name in names:
        by_stem[name[: name.lower().rindex(f".{file_ending(Path(name))}")]].append(name)
    if copies := next((sorted(same) for same in by_stem.values() if len(same) > 1), None):
        pair = " and ".join(map(os.path.basename, copies[:2]))
        warn_once(f"{folder}: {pair} are both read. If they hold the same rows, name one.")


def _check_spark_output(folder: Path) -> None:
    """Refuse a folder whose files are not all current rows."""
    if (commits := folder / "_delta_log").is_dir():
        removes = (b'"remove"' in commit.read_bytes() for commit in commits.glob("*.json"))
        if not (commits / f"{0:020d}.json").exists() or any(removes):
            raise ConfigError(
                f"{folder} is a Delta table, whose files may hold deleted rows. "
                "Write it out as plain Parquet."
            )
    if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        warn_once(
            f"{folder} is a Hudi or Iceberg table, whose files may hold deleted rows. All are read."
        )
    if not (folder / "_SUCCESS").exists() and any(folder.glob("_temporary/**/part-*")):
        warn_once(f"{folder}: the job that wrote it has not finished, so rows may be missing.")

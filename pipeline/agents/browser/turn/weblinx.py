"""Read recorded WebLINX demonstrations as turns: rows of `{action_history, state, action}`.

A demonstration is a folder with `replay.json`, `pages/page-I-J.html` and `bboxes/bboxes-I.json`.
"""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.agents.browser.classes import KEPT_ATTRS, UID_KEY
from pipeline.agents.browser.turn.wire import read_turn
from pipeline.agents.browser.turn_io.parser import ARGUMENTS, plain_intent
from pipeline.errors import ConfigError, nearest
from pipeline.records.row import Record

_REPLAY = "replay.json"
# By intent: the name of its text in a row, and in a recording.
_TEXTS = {
    "textInput": ("text", "text"),
    "change": ("value", "value"),
    "copy": ("text", "selected"),
    "paste": ("text", "pasted"),
}


def find_demonstrations(path: Path, split: str | None = None) -> list[Path]:
    """Return the demonstrations at or below a path. `split` names a list in its splits.json."""
    root = path.parent if path.name == _REPLAY else path
    places = (root.glob(f"{depth}{_REPLAY}") for depth in ("", "*/", "demonstrations/*/"))
    found = sorted(file.parent for files in places for file in files)
    if not found:
        raise ConfigError(f"{path}: no folder there has a {_REPLAY}. Name a folder of WebLINX's.")
    if split is None:
        return found
    file = root / "splits.json"
    file = file if file.exists() else root.absolute().parent / file.name
    if not isinstance(splits := _read_json(file), dict) or split not in splits:
        raise ConfigError(f'{file}: there is no split "{split}".{nearest(split, splits)}')
    if not (found := [folder for folder in found if folder.name in splits[split]]):
        raise ConfigError(f'{path}: no demonstration there is in the split "{split}".')
    return found


def read_demonstration(folder: Path, skipped: Counter[str]) -> Iterator[Record]:
    """Yield a row for each turn of the navigator that a model can predict.

    `skipped` counts the others by reason. They stay in the history of later rows.
    """
    replay = _read_json(folder / _REPLAY)
    if not (isinstance(replay, dict) and isinstance(replay.get("data"), list)):
        raise ConfigError(f'{folder / _REPLAY}: it has no list "data", so it is no WebLINX replay.')
    if (folder / "invalid.json").exists():
        skipped["their demonstration is marked invalid"] += len(replay["data"])
        return
    history: list[Record] = []
    page, window = None, (None, None)  # a chat turn records neither, so it keeps the last
    for index, turn in enumerate(replay["data"]):
        try:
            action = _action(turn) | {"index": index, "timestamp": turn["timestamp"]}
            page = (turn.get("state") or {}).get("page") or page
            seen = ((turn.get("action") or {}).get("arguments") or {}).get("metadata") or {}
            if seen.get("viewportWidth"):
                window = seen["viewportWidth"], seen["viewportHeight"]
            state = {"index": index, "viewport_width": window[0], "viewport_height": window[1]}
            row: Record = {"id": f"{folder.absolute().name}:{index}", "action_history": history[:]}
            row |= {"state": state | {"type": turn["type"]}, "action": action}
            why = _complete(row, folder, page)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "a value is not valid"
            raise ConfigError(f"{folder / _REPLAY}: turn {index} can't be read: {cause}.") from None
        if why:
            skipped[why] += 1
        else:
            yield row
        history.append(action)


def _action(turn: Record) -> Record:
    if turn["type"] == "chat":
        return {"intent": "say", "speaker": turn["speaker"], "utterance": turn["utterance"]}
    intent, args = turn["action"]["intent"], turn["action"]["arguments"] or {}
    action: Record = {"intent": intent.replace("textInput", "text_input")}
    properties, seen = args.get("properties") or {}, args.get("metadata") or {}
    if intent in _TEXTS:
        action[_TEXTS[intent][0]] = args.get(_TEXTS[intent][1], "")
    elif intent == "load":
        action["url"] = properties.get("url") or args.get("url") or seen["url"]
    elif intent == "scroll":
        action |= {"x": int(args["scrollX"]), "y": int(args["scrollY"])}
    elif intent in ("click", "hover") and "mouseX" in seen:
        action |= {"x": int(seen["mouseX"]), "y": int(seen["mouseY"])}
    elif intent.startswith("tab"):
        tabs = {"origin": properties.get("tabIdOrigin"), "target": properties.get("tabId")}
        action |= {name: tab for name, tab in tabs.items() if tab is not None}
    if element := args.get("element"):
        attrs = element.get("attributes") or {}
        action |= {"uid": attrs.get(UID_KEY), "tag": element["tagName"].lower()}
        action["attrs"] = {name: attrs[name] for name in KEPT_ATTRS if name in attrs}
    return action


def _complete(row: Record, folder: Path, page: str | None) -> str | None:
    """Add the page to a row's state, or return why its turn can't be predicted."""
    action, html, boxes = row["action"], "", dict[str, Any]()
    if action.get("speaker", "navigator") != "navigator":
        return "the instructor speaks"
    if (intent := plain_intent(action["intent"])) not in ARGUMENTS:
        return f"{intent} is not predicted"
    if page:
        if not (file := folder / "pages" / Path(page).name).is_file():
            return "their page's file is missing"
        try:
            html = file.read_text("utf-8-sig")
        except UnicodeDecodeError:  # the data set has such pages, and its own reader does this
            html = file.read_text("latin-1")
        file = folder / "bboxes" / f"bboxes-{int(file.stem.split('-')[-2])}.json"
        boxes = _read_json(file) if file.exists() else {}
    if "uid" in ARGUMENTS[intent] and not (action.get("uid") and action["uid"] in html):
        return "their element is not on the recorded page"
    row["state"] |= {"html": html, "bboxes": boxes}
    try:
        read_turn(row)
    except ConfigError as error:
        raise ConfigError(f"{folder / _REPLAY}: turn {action['index']}: {error}") from None
    return None


def _read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except OSError as error:
        raise ConfigError(f"{file}: the file can't be read: {error.strerror}.") from None
    except ValueError as error:
        remedy = "Download it again; in a clone, run: git lfs pull"
        raise ConfigError(f"{file}: this is not JSON ({error}). {remedy}") from None

"""Write a task to start from: a small one, or a copy of a shipped one."""

import keyword
import re
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import ConfigError, nearest
from pipeline.task.imports import OURS, PACKAGES
from pipeline.task.load import shipped_tasks

_STARTER = Path(__file__).with_name("starter")
_LIBRARIES = ("std", "replies", "verify")  # for every task, so neither copied nor hidden
_MODULE = re.compile(rf"\b({'|'.join(PACKAGES)})\.(\w+)(?=\.\w)")

Files = dict[Path, bytes]


@dataclass(frozen=True)
class Sample:
    """What a copied task runs on at first. In its texts, DATA is the folder of the copied files."""

    files: tuple[str, ...]  # from examples/; the first is the input, unless `input_file` is
    prepare: str = ""  # a command that must come before the task
    input_file: str = ""


_INDEX = "stepmill query index DATA/site"
SAMPLES = {
    task: sample
    for tasks, sample in {
        "caption_conversation caption_gen caption_hallucination oasis": Sample(
            ("images.jsonl", "images")
        ),
        "VLThinking detailed_inst prompt_evolve prompt_response_match_score": Sample(
            ("qa.jsonl", "images")
        ),
        "evol_instruct self_refine ultrafeedback": Sample(("instructions.jsonl",)),
        "fineweb_edu persona_hub": Sample(("texts.jsonl",)),
        "code_repair": Sample(("coding_tasks.jsonl",)),
        "document_qa": Sample(("documents",)),
        "magpie": Sample(()),
        "rejection_sampling": Sample(("word_problems.jsonl",)),
        "self_instruct": Sample(("seed_tasks.jsonl",)),
        "tool_dialogues": Sample(("services.jsonl",)),
        "caption_search": Sample(("images.jsonl", "images", "site"), _INDEX),
        "research search_answer": Sample(("site_questions.jsonl", "site"), _INDEX),
        "navigate": Sample(
            ("site",),
            "stepmill nav build DATA/site --root index.html --out nav --sentences 1",
            "nav/queries_4hops_train.jsonl",
        ),
        "web_episodes": Sample(("web_goals.jsonl",)),
        "web_tasks": Sample(
            ("sites.jsonl", "site"), "python -m http.server 8000 --bind 127.0.0.1 -d DATA/site &"
        ),
        "web_turns web_turns_train": Sample(("web_turns.jsonl",)),
    }.items()
    for task in tasks.split()
}


def write_task(name: str, recipe: str | None = None) -> tuple[list[Path], list[str]]:
    """Write a task, its functions and an input. Return their paths, and the commands to run next.

    Nothing is written if one of the files exists.
    """
    name = name.removesuffix(".yaml")
    module = name.replace("-", "_")
    if not (module.isascii() and module.isidentifier()) or keyword.iskeyword(module):
        raise ConfigError(
            f'"{name}" can\'t name a module too. Use letters, digits and _, as in my_task.'
        )
    if module in _LIBRARIES or module.startswith("_"):
        raise ConfigError(f'"{name}" would hide a module of pp_func. Choose another name.')
    data = Path(f"{name}_data")
    files, prepare = (
        (_starter(name, module), "") if recipe is None else _copy(recipe, name, module, data)
    )
    paths = list(dict.fromkeys(data if data in path.parents else path for path in files))
    if taken := [f"{path} exists already. Choose another name." for path in paths if path.exists()]:
        raise ConfigError(*taken)
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.write_bytes(content)
    except OSError as error:
        raise ConfigError(f"{error.filename} can't be written: {error.strerror}.") from None
    commands = [f"stepmill {command} {name}.yaml" for command in ("check", "preview", "run")]
    return paths, [prepare, *commands] if prepare else commands


def _starter(name: str, module: str) -> Files:
    sources = {
        f"{name}.yaml": "task.yaml",
        f"{name}.csv": "rows.csv",
        f"pp_func/{module}.py": "functions.txt",
    }
    names = {"pp_func.NAME": f"pp_func.{module}", "NAME": name}
    return {
        Path(path): re.sub(
            "|".join(names), lambda found: names[found[0]], (_STARTER / source).read_text()
        ).encode()
        for path, source in sources.items()
    }


def _copy(recipe: str, name: str, module: str, data: Path) -> tuple[Files, str]:
    """Return the files of a shipped task under another name, and the command that prepares it."""
    tasks = shipped_tasks()
    if not (source := tasks.get(recipe.removesuffix(".yaml"))):
        hint = nearest(recipe, tasks) or " `stepmill tasks` lists them."
        raise ConfigError(f'There is no shipped task "{recipe}".{hint}')
    sample = SAMPLES[source.stem]
    text, modules = _with_own_modules(source.read_text(encoding="utf-8"), module)
    text = _with_value(text, "save_dir", f"output/{name}")
    if sample.files:
        text = _with_value(text, "input_file", sample.input_file or f"{data}/{sample.files[0]}")
    files = {Path(f"{name}.yaml"): text.encode(), **modules}
    examples = source.parent.with_name("examples")
    for entry in (examples / file for file in sample.files):
        for path in sorted(entry.iterdir()) if entry.is_dir() else [entry]:
            files[data / path.relative_to(examples)] = path.read_bytes()
    return files, sample.prepare.replace("DATA", str(data))


def _with_own_modules(text: str, module: str) -> tuple[str, Files]:
    """Point a task at copies of its prompts and functions, so that edits change no other task."""
    copies: dict[str, Path] = {}

    def rename(found: re.Match[str]) -> str:
        package, old = found.groups()
        if old in _LIBRARIES:
            return found[0]
        copy = Path(package, f"{module}.py")
        if copy in copies.values():
            copy = copy.with_stem(f"{module}_{old}")
        return f"{package}.{copies.setdefault(f'{package}/{old}.py', copy).stem}"

    text = _MODULE.sub(rename, text)
    return text, {copy: (OURS / original).read_bytes() for original, copy in copies.items()}


def _with_value(text: str, key: str, value: str) -> str:
    """Edit the text, since a YAML writer would lose the comments."""
    return re.sub(rf"^(  {key}: )\S+", lambda found: found[1] + value, text, count=1, flags=re.M)

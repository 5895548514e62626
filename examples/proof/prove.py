"""Make data, tune a small model on it, and measure the gain: python examples/proof/prove.py.

The same command goes on after an interruption. README.md has the method and the result.
"""

import argparse
import datetime
import hashlib
import json
import random
from pathlib import Path

import stepmill

HERE = Path(__file__).parent
STUDENT = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIRST_DAY, DAYS = datetime.date(1950, 1, 1), 80 * 365
MONTHS = "January February March April May June July August September October November December"
FORMS = ("{month} {d}, {y}", "{d} {month:.3} {y}", "{d}.{m}.{y}", "{m}/{d}/{y}")
TRAINING = {"num_train_epochs": 1, "per_device_train_batch_size": 4, "learning_rate": 1e-4}


def make_dates(count: int) -> list[dict[str, str]]:
    """Return rows for `count` different days, each written in one of the forms."""
    chance, rows = random.Random(0), []
    for offset in chance.sample(range(DAYS), DAYS)[:count]:
        date = FIRST_DAY + datetime.timedelta(offset)
        month = MONTHS.split()[date.month - 1]
        written = chance.choice(FORMS).format(month=month, d=date.day, m=date.month, y=date.year)
        rows.append({"written": written, "iso": date.isoformat()})
    return rows


def make_data(folder: Path, train: int, test: int, **flags: str) -> dict[str, list[dict]]:
    """Write the dates, run the teacher, and return two training sets of the same size."""
    folder.mkdir(parents=True, exist_ok=True)
    dates = make_dates(test + train)
    for name, rows in (("test", dates[:test]), ("train", dates[test:])):
        (folder / f"{name}_dates.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in rows))
    run_task("teach.yaml", folder / "train_dates.jsonl", folder / "teach", **flags)
    checked, unchecked = (
        list(map(json.loads, (folder / "teach" / name).read_text().splitlines()))
        for name in ("checked.jsonl", "unchecked.jsonl")
    )
    return {"unchecked": unchecked[: len(checked)], "checked": checked}


def run_task(name: str, input_file: Path, save_dir: Path, *overrides: str, **flags: str) -> dict:
    """Run one of this folder's tasks. A failed row would bias the result, so it ends the proof."""
    result = stepmill.run(
        HERE / name, *overrides, input_file=str(input_file), save_dir=str(save_dir), **flags
    )
    if result["status"] != "done":
        raise SystemExit(f"Rows failed in {save_dir}. Run this again to retry them.")
    return result


def tune(rows: list[dict], folder: Path) -> Path:
    """Tune the student on these conversations, unless that is done, and return its folder."""
    # The journal knows a model by its path, so other weights must get another one.
    digest = hashlib.sha256(json.dumps([STUDENT, TRAINING, rows]).encode()).hexdigest()
    tuned = folder / digest[:12]
    if tuned.exists():
        return tuned
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    # As a prompt and a completion, only the reply counts in the loss.
    pairs = [{"prompt": r["messages"][:-1], "completion": r["messages"][-1:]} for r in rows]
    config = SFTConfig(
        str(tuned.with_suffix(".partial")),
        **TRAINING,
        model_init_kwargs={"dtype": "float32"},
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
        logging_steps=5,
    )
    trainer = SFTTrainer(STUDENT, args=config, train_dataset=Dataset.from_list(pairs))
    trainer.train()
    trainer.save_model()
    return Path(config.output_dir).rename(tuned)


def measure(folder: Path, name: str, model: str, *overrides: str, **flags: str) -> str:
    """Measure a model on the held-out dates, and return its line of the table."""
    dates, save_dir = folder / "test_dates.jsonl", folder / f"measure_{name}"
    result = run_task("measure.yaml", dates, save_dir, *overrides, model=model, **flags)
    right = result["steps"]["rewrite"]["measures"]["right"]
    low, high = right["interval"]
    return f"{name:12} {right['mean']:6.1%}  ({low:.1%} to {high:.1%}) of {right['rows']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("output/proof"))
    parser.add_argument("--train", type=int, default=160, help="dates for the teacher")
    parser.add_argument("--test", type=int, default=150, help="held-out dates")
    args = parser.parse_args()
    sets = make_data(args.out, args.train, args.test, engine="transformers")
    trials = [("base", STUDENT), ("base_example", STUDENT, "rewrite.messages=example")]
    trials += [(name, str(tune(rows, args.out / "models"))) for name, rows in sets.items()]
    lines = [measure(args.out, *trial, engine="transformers") for trial in trials]
    print(f"\nThe teacher was right on {len(sets['checked'])} of {args.train} dates.")
    print("Right on the held-out dates, with 95 % intervals:", *lines, sep="\n")


if __name__ == "__main__":
    main()

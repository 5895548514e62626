import copy
import json

import pytest

from pipeline.engines.label_probabilities import group_probabilities, label_probabilities
from pipeline.task.labels import Labels
from tests.engines.test_real_models import ENGINES, LLM, run_steps
from tests.labels.support import END, entries, held_to, with_logprobs
from tests.support.server import completion, error


def task(project, labels, more=""):
    project.task(f'ask: {{model_id_or_path: m, prompt: "{{q}}", labels: {labels}{more}}}\n')


def test_shared_starts_and_prefixes_get_their_exact_probabilities(project, server):
    spellings = [("good",), ("good", " enough"), ("very", " good"), ("very", " bad"), ("bad",)]
    models = {
        "a": [0.5, 0.1, 0.25, 0.05, 0.1],  # "very" is not taken, so it needs a request of its own
        "b": [0.02, 0.01, 0.3, 0.27, 0.4],  # "very" is taken, but "bad" is the likeliest label
        "c": [0.2, 0.7, 0.001, 0.001, 0.098],
    }
    server.script = lambda call: held_to(
        call, dict(zip(spellings, models[call.prompt[0]], strict=True))
    )
    labels = ["".join(tokens) for tokens in spellings]
    task(project, json.dumps(labels), ", to: verdict")
    project.run()
    assert project.column("ask_post", "verdict") == ["good", "bad", "good enough"]
    for entry, wanted in zip(entries(project), models.values(), strict=True):
        assert entry["probabilities"] == pytest.approx(dict(zip(labels, wanted, strict=True)))
        assert entry["confidence"] == pytest.approx(max(wanted))
        assert "logprobs" not in entry
    assert server.calls[0].prompt.endswith("good, good enough, very good, very bad, bad")
    assert [prompt[0] for prompt in server.take_prompts()] == list("aabbc")
    files = project.files()
    project.run()
    assert not server.calls and project.files() == files
    assert '"very bad": 0.05' in project.cli("trace", "out", "0")


@pytest.mark.parametrize("labels", ["[true, false]", "{True: It is., false: It is not.}"])
def test_booleans_and_numbers_keep_their_type(project, server, labels):
    project.task(f"""
        ask: {{model_id_or_path: m, prompt: "{{q}}", labels: {labels}, to: is_so}}
        rate:
          when: ask
          model_id_or_path: m
          prompt: "rate"
          labels: [1, 2, 10]
          to: mark
          pp_func: {{pp_func.std.keep: {{where: "rate > 2 and rate.confidence > 0.5"}}}}
    """)

    def script(call):
        if call.prompt.startswith("rate"):
            return held_to(call, {("1",): 0.3, ("1", "0"): 0.6, ("2",): 0.1})
        return held_to(call, {("true",): 0.8 if call.prompt[0] == "a" else 0.1, ("false",): 0.2})

    server.script = script
    assert "what happens" not in project.cli("check", "task.yaml", "--endpoint", server.url)
    project.run()
    assert project.responses() == ["true", "false", "false"]
    assert json.dumps(project.column("rate_post", "is_so")) == "[true, false, false]"
    assert project.read("rate_post")[0]["user_data"]["mark"] == 10
    assert project.counts("rate", "skipped") == (2,)
    assert ("true: It is.\n" in server.calls[0].prompt) == ("It" in labels)


@pytest.mark.parametrize(("label", "source"), [("2", ""), ("true", ", response: mark")])
def test_a_number_or_boolean_is_exported_as_it_was_written(project, server, label, source):
    server.script = lambda call: with_logprobs({label: 0.75, "0": 0.25})
    export = f"{{pp_func.std.export: {{prompt: q{source}}}}}"
    task(project, f"[0, {label}]", f", to: mark, pp_func: {export}")
    project.run()
    assert [row["messages"][-1]["content"] for row in project.read("train")] == [label] * 3
    assert "prompt_suffix: Reply with exactly one" in project.cli("trace", "out", "0")


def test_a_service_that_cannot_hold_the_reply(project, server):
    def script(call):
        row = call.body["messages"][0]["content"][0]
        if row == "a":
            first = {"**": 0.5, "Politics": 0.2, "I": 0.3}
            return with_logprobs(first, {"Sport": 0.6, "sport": 0.15, "other": 0.25}, {"**.": 1})
        return "other" if row == "b" and call.body["messages"][1:] else "It is about sport."

    server.script = script
    task(project, "[sport, politics, other]")
    assert "left out" not in project.run("base_config.api=openai", code=3)
    first, second = entries(project)
    assert first["probabilities"] == pytest.approx(
        {"sport": 5 / 7 * 0.75, "politics": 2 / 7, "other": 5 / 7 * 0.25}, abs=1e-6
    )
    assert (first["response"], second["response"], second["confidence"]) == ("sport", "other", None)
    assert "does not fit the labels" in project.read("ask_failed")[0]["error"]
    assert not any("structured_outputs" in call.body for call in server.calls)


@pytest.mark.parametrize("status", [400, 403])
def test_a_service_without_log_probabilities_gives_the_label_alone(project, server, status):
    refusal = "You are not allowed to request logprobs from this model"
    server.script = lambda c: error(status, refusal) if "logprobs" in c.body else completion("no")
    task(project, "[yes, no]")
    assert "takes no logprobs" in project.run()
    assert [(e["response"], e["probabilities"]) for e in entries(project)] == [("no", None)] * 3
    flags = ("task.yaml", "--endpoint", server.url, "base_config.api=anthropic")
    assert "A cascade needs them" in project.cli("check", *flags)


def test_only_log_probabilities_that_show_the_label_are_used():
    labels = Labels.parse(["sport", "very good", "very bad"])

    def read(chosen, *places):
        logprobs = json.loads(with_logprobs(*places).body)["choices"][0]["logprobs"]
        groups = group_probabilities(logprobs, labels, chosen)
        return groups and list(label_probabilities(groups, labels).values())

    thinking = {"sport": 0.5, "very": 0.5}, {"</think>": 1}
    assert read("sport", *thinking, {"sport": 0.9, "very": 0.1}, {END: 1}) == pytest.approx(
        [0.9, 0.05, 0.05]
    )
    without_spaces = {"very": 1}, {"bad": 0.7, "good": 0.3}
    assert read("very bad", *without_spaces) == pytest.approx([0, 0.3, 0.7])
    assert read("sport", {"very": 1}, {" bad": 1}) is None
    assert read("sport", {"sport": 0.6, "\ufffd": 0.4}) is None
    labels = Labels.parse([1, 10, 2])
    assert read("10", {"10": 0.5, "1": 0.3, "2": 0.2}) == pytest.approx([0.3, 0.5, 0.2])
    alone = {"content": [{"token": "2", "logprob": -1, "top_logprobs": []}]}
    for logprobs in (alone, None, {"content": None}, {"tokens": ["2"]}, {"content": [3]}):
        assert group_probabilities(logprobs, labels, "2") is None


def test_mistakes_show_before_a_request(project):
    project.task("""
        one: {model_id_or_path: m, prompt: "{q}", labels: [a]}
        twice: {model_id_or_path: m, prompt: "{q}", labels: [Yes, yes]}
        nothing: {model_id_or_path: m, prompt: "{q}", labels: [a, null]}
        shaped: {model_id_or_path: m, prompt: "{q}", labels: [a, b], schema: {type: string}}
        alone: {labels: [a, b]}
        right: {model_id_or_path: m, prompt: "{q}", labels: [sport, b]}
        reads: {model_id_or_path: m, prompt: "{right.probabilities.sprt}"}
    """)
    lines = project.run(code=2).splitlines()
    causes = ("two or more", "same but for case", "not null", "with schema", "a model", '"sport"')
    for number, cause in zip((2, 3, 4, 5, 6, 8), causes, strict=True):
        assert any(f"task.yaml:{number}:" in line and cause in line for line in lines), lines


def brute_force(prompt, labels, starts):
    """Sum over all ways to write each label, with the tokens that lead to none ruled out."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(LLM)
    model = transformers.AutoModelForCausalLM.from_pretrained(LLM, dtype="float32")
    chat = [{"role": "user", "content": prompt}]
    given = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    pieces = tokenizer.batch_decode([[n] for n in range(len(tokenizer))])
    texts = [start + label for label in labels for start in starts]
    useful = {n: p for n, p in enumerate(pieces) if p and any(p in text for text in texts)}
    result = dict.fromkeys(labels, 0.0)

    def visit(ids, cache, text, probability):
        output = model(torch.tensor([ids]), cache=copy.deepcopy(cache), use_cache=True)
        allowed = [n for n, p in useful.items() if any(t.startswith(text + p) for t in texts)]
        allowed += [tokenizer.eos_token_id] * (text in texts)
        for n, share in zip(
            allowed, output.logits[0, -1, allowed].softmax(-1).tolist(), strict=True
        ):
            longer = text + useful.get(n, "")
            if (
                len(left := {t.strip() for t in texts if t.startswith(longer)}) == 1
                or n not in useful
            ):
                result[left.pop() if n in useful else text.strip()] += probability * share
            elif probability * share > 1e-4:
                visit([n], output.past_key_values, longer, probability * share)

    with torch.inference_mode():
        visit(tokenizer.encode(given), None, "", 1)
    return result


@pytest.mark.xdist_group("models")
@pytest.mark.parametrize("engine", ENGINES)
def test_the_probabilities_of_a_real_model_are_those_of_all_spellings(project, engine):
    project.rows("A dull film, with a fine ending.")
    sets = {
        "mood": ["Very good", "Very bad", "Good", "Good enough", "Bad"],
        "mark": ["1", "2", "5", "10"],
    }
    steps = {name: {"prompt": "Rate this: {q}", "labels": labels} for name, labels in sets.items()}
    odd = ["好", "坏", 'so "so"']  # tokens that are part of a character, and text to be escaped
    run_steps(project, engine, LLM, steps | {"odd": {"prompt": "Rate this: {q}", "labels": odd}})
    [entry] = entries(project, "odd")
    assert entry["response"] in odd
    if engine == "transformers":  # a server may not say which bytes such a token has
        assert min(entry["probabilities"].values()) > 0
    for name, labels in sets.items():
        [entry] = entries(project, name)
        prompt = (
            f"Rate this: {project.column('mark_post')[0]}\n\n{Labels.parse(labels).instruction}"
        )
        wanted = brute_force(prompt, labels, ["", " "] if engine == "transformers" else [""])
        print(entry["probabilities"], wanted)
        assert entry["probabilities"] == pytest.approx(wanted, abs=0.01)
        assert entry["response"] == max(wanted, key=wanted.get)
        assert sorted(wanted.values())[-2] > 0.03  # or any certain answer would pass

import json
import os
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from tests.engines.published_models import MODELS
from tests.support.project import REPO, wait_until


def install(project, name, script):
    project.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def with_gpus(project, *gigabytes, free=()):
    sizes = enumerate(zip(gigabytes, free or gigabytes, strict=True))
    lines = "".join(f"{n}, GPU-{n}, {size * 1024}, {left * 1024}\\n" for n, (size, left) in sizes)
    install(project, "nvidia-smi", f"printf '{lines}'")


@pytest.fixture
def project(project):
    """The project on a machine with two GPUs and a scripted `vllm`."""
    install(project, "vllm", f'exec {sys.executable} {REPO}/tests/support/fake_vllm.py "$@"')
    with_gpus(project, 80, 80)
    project.url = None
    project.env |= {"PATH": f"{project.path}/bin:{os.defpath}", "HF_HUB_OFFLINE": "1"}
    del project.env["CUDA_VISIBLE_DEVICES"]
    return project


def starts(project):
    path = project.path / "starts.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def flag(start, name):
    return start["argv"][start["argv"].index(name) + 1]


def survivors(project):
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [pid for start in starts(project) for pid in start["pids"] if alive(pid)]


def two_models(project, size_a, size_b):
    project.task(f"""
        base_config:
          input_file: in.jsonl
          save_dir: out
          models:
            a: {{model_id_or_path: org/a, size_gb: {size_a}}}
            b: {{model_id_or_path: org/b, size_gb: {size_b}}}
        s1: {{model_id_or_path: a, prompt: "1{{q}}"}}
        s2: {{model_id_or_path: b, prompt: "2{{q}}"}}
        s3: {{model_id_or_path: a, prompt: "3{{q}}"}}
    """)


def published(project, name):
    size, config = MODELS[name]
    project.write("m/config.json", json.dumps(config))
    project.task(f"""
        base_config:
          input_file: in.jsonl
          save_dir: out
          models: {{big: {{model_id_or_path: m, size_gb: {size}}}}}
        ask: {{model_id_or_path: big, prompt: "{{q}}"}}
    """)


def test_steps_share_one_load_and_a_rerun_loads_nothing(project):
    project.task("""
        a:
          model_id_or_path: org/m
          prompt: "{q}"
          limit_mm_per_prompt: {image: 2}
          model_args: {max_num_seqs: 8, enforce_eager: true, enable_prefix_caching: false}
        between: {}
        b:
          model_id_or_path: org/m
          prompt: "{a}"
          args: {max_num_seqs: 4, limit_mm_per_prompt: {image: 5, video: 1}, --new-flag: 3}
    """)
    project.run()
    project.run()
    (start,) = starts(project)
    names = ["--tensor-parallel-size", "--max-model-len", "--max-num-seqs", "--new-flag", "--host"]
    assert [flag(start, name) for name in names] == ["2", "32768", "8", "3", "127.0.0.1"]
    assert json.loads(flag(start, "--limit-mm-per-prompt")) == {"image": 5, "video": 1}
    assert {"--enforce-eager", "--no-enable-prefix-caching"} <= set(start["argv"])
    assert (project.out / "vllm_org_m_0.log").exists()
    assert not survivors(project)


def test_a_small_model_gets_a_replica_on_each_visible_gpu_and_its_own_context(project):
    with_gpus(project, 80, 80, 80)
    project.env["CUDA_VISIBLE_DEVICES"] = "2,0"
    project.write("m/config.json", '{"text_config": {"max_position_embeddings": 4096}}')
    project.write("m/model.safetensors", "weights")
    project.rows(*"abc", "hang")
    process = project.start()
    wait_until(lambda: len(starts(project)) == 2)
    process.kill()
    assert "m on vLLM, 2 replicas (GPU 2, 0)" in process.communicate()[0]
    seen = {
        (s["gpus"], flag(s, "--tensor-parallel-size"), flag(s, "--max-model-len"))
        for s in starts(project)
    }
    assert seen == {("2", "1", "4096"), ("0", "1", "4096")}


def test_models_that_fit_side_by_side_never_reload(project):
    with_gpus(project, 80)
    two_models(project, 16, 16)
    project.run()
    loads = [
        (s["model"], s["beside"], flag(s, "--gpu-memory-utilization")) for s in starts(project)
    ]
    assert loads == [("org/a", [], "0.45"), ("org/b", ["org/a"], "0.45")]


def test_models_that_do_not_fit_together_run_in_phases(project):
    two_models(project, 100, 100)
    assert 'Phase 2, from step "s2": org/b on vLLM, 1 replica (GPU 0+1)' in project.run()
    assert [(s["model"], s["beside"]) for s in starts(project)] == [(f"org/{m}", []) for m in "aba"]
    assert project.responses("s3") == ["org/a"] * 3
    project.run("s2.prompt=new{q}")
    assert [start["model"] for start in starts(project)[3:]] == ["org/b"]


@pytest.mark.parametrize("size, loads", [(16, "ab"), (100, "ababa")])
def test_models_stay_loaded_from_one_part_into_the_next(project, size, loads):
    two_models(project, size, size)
    output = project.finish(project.start("base_config.parts=2"))
    assert [start["model"] for start in starts(project)] == [f"org/{m}" for m in loads]
    assert ("each part loads them again" in output) == (size == 100)
    assert project.counts("s3", "rows_out") == (3,) and not survivors(project)


def test_a_server_that_does_not_start_shows_its_last_lines(project):
    assert "the weights do not fit" in project.run("--model", "broken", code=1)
    assert len(starts(project)) == 1
    assert not survivors(project)


def test_a_server_that_dies_is_restarted_a_few_times(project):
    project.rows("a", "crash once", "c")
    assert "restart 1 of 3" in project.run()
    project.rows("crash always")
    output = project.run(code=1)
    assert "died 4 times" in output
    assert "CUDA error: it broke" in output
    assert not survivors(project)


def test_no_process_outlives_a_killed_run(project):
    project.rows("hang")
    process = project.start("--model", "stubborn")
    wait_until((project.path / "hanging").exists)
    assert len(survivors(project)) == 2
    process.send_signal(signal.SIGKILL)
    wait_until(lambda: not survivors(project), seconds=10)


def test_a_gpu_without_vllm_gives_both_ways_on(project):
    (project.path / "bin/vllm").unlink()
    output = project.run(code=1)
    assert 'pip install ".[vllm]"' in output
    assert "--engine transformers" in output


def test_vllm_gets_the_parsers_that_the_steps_need(project):
    project.write("my.py", "async def agent(task, context):\n    return await context.chat(task)")
    project.task('ask: {model_id_or_path: Qwen/Qwen3-8B, prompt: "{q}"}')
    project.env["CUDA_VISIBLE_DEVICES"] = "0"
    project.run()
    project.run("--fresh", "ask.agent=my.agent", "ask.model_args.reasoning_parser=mine")
    project.run("ask.oasis=true")
    plain, agent, open_turn = starts(project)
    assert flag(plain, "--reasoning-parser") == "qwen3"
    assert "--tool-call-parser" not in plain["argv"]
    assert flag(agent, "--reasoning-parser") == "mine"
    assert flag(agent, "--tool-call-parser") == "hermes"
    assert "--enable-auto-tool-choice" in agent["argv"]
    assert "--reasoning-parser" not in open_turn["argv"]


def test_a_model_that_embeds_has_a_server_of_its_own(project):
    project.task("""
        ask: {model_id_or_path: m, prompt: "{q}"}
        e: {kind: embed, model_id_or_path: m, prompt: "{q}"}
        """)
    project.env["CUDA_VISIBLE_DEVICES"] = "0"
    project.run()
    chat, embed = starts(project)
    assert "--runner" not in chat["argv"] and flag(embed, "--runner") == "pooling"
    assert project.read("e_post")[0]["history"]["e"]["dimensions"] == 2


def test_the_embedder_is_loaded_again_for_a_benchmark_after_another_model(project):
    project.write("test.jsonl", '{"q": "long enough"}')
    project.rows("a", "just as long")
    project.task("""
        e: {kind: embed, model_id_or_path: embedder, prompt: "{q}"}
        ask: {model_id_or_path: m, prompt: "{q}"}
        d: {pp_func: {pp_func.std.decontaminate: {field: q, against: test.jsonl, by: e}}}
        """)
    project.env["CUDA_VISIBLE_DEVICES"] = "0"
    project.run()
    assert [(s["model"], s["beside"]) for s in starts(project)][1:] == [("m", []), ("embedder", [])]
    assert project.column("d_dropped") == ["just as long"]


def test_the_plan_gives_the_cache_and_a_model_that_cannot_fit_never_loads(project):
    published(project, "Qwen2.5-32B")
    with_gpus(project, 24, 24)
    assert "the run would stop: m does not fit on 2 GPU(s)" in project.cli("check", "task.yaml")
    assert "a smaller or quantized model" in project.run(code=1)
    with_gpus(project, 80, 4)
    assert "20000 must be lower" in project.run("ask.request_args.max_tokens=20000", code=1)
    assert not starts(project)
    output = project.run()
    assert "(GPU 0); a cache of about 23,000 tokens, for 1 x 16,384" in output
    assert "room only for max_model_len: 16384" in output and "GPU 1 is left out" in output
    assert flag(*starts(project), "--max-model-len") == "16384"
    with_gpus(project, 24)
    project.run()  # the journal answers


def test_a_gpu_that_another_program_fills_is_left_out(project):
    published(project, "Llama-3.1-8B")
    with_gpus(project, 80, 80, free=(4, 4))
    assert "Other programs leave 5% of the GPU's memory free" in project.run(code=1)
    with_gpus(project, 80, 80, free=(4, 70))
    assert "GPU 0 is left out: other programs use 95% of its memory." in project.run()
    (start,) = starts(project)
    assert (start["gpus"], flag(start, "--gpu-memory-utilization")) == ("1", "0.86")


def test_a_replica_that_does_not_start_is_left_out(project):
    published(project, "Llama-3.1-8B")
    project.functions("""
        import logging, threading

        warned, listener = threading.Event(), logging.Handler()
        listener.emit = lambda record: "left out" in record.getMessage() and warned.set()
        logging.getLogger("stepmill").addHandler(listener)

        @per_row
        def linger(row):
            warned.wait(60)
    """)
    project.env["BROKEN_GPUS"] = "1"
    output = project.run("ask.pp_func=pp_func.my.linger")
    assert "on GPU 1 did not start" in output and "left out, and 1 remain" in output
    assert project.responses() == ["m"] * 3
    project.env["BROKEN_GPUS"] = "0 1"
    assert "the weights do not fit" in project.run("--fresh", code=1)
    assert not survivors(project)


def test_a_start_is_ended_only_when_neither_its_log_nor_its_download_moves(project):
    project.env["HF_HUB_CACHE"] = str(project.path / "hub")
    output = project.run("--model", "org/slow", "base_config.start_timeout=4", code=1)
    assert "GB downloaded" in output and "Download finished" in output
    assert "made no progress for 4 s (base_config.start_timeout)" in output
    assert not survivors(project)


def test_no_process_outlives_a_killed_supervisor(project):
    project.rows("hang")
    process = project.start("--model", "stubborn")
    wait_until((project.path / "hanging").exists)
    children = psutil.Process(process.pid).children()
    process.kill()
    for child in children:
        with suppress(psutil.NoSuchProcess):  # the observer of functions ends by itself
            child.kill()
    wait_until(lambda: not survivors(project), seconds=30)


def test_thinking_that_the_template_opens_is_no_response_without_a_parser(project):
    project.write("m/config.json", '{"model_type": "unheard_of"}')
    opening = "{% if think is not false %}<think>\n{% endif %}"
    project.write("m/chat_template.jinja", "{{ messages[0].content }}" + opening)
    project.task("""
        ask: {model_id_or_path: m, prompt: "{q}"}
        direct:
          model_id_or_path: m
          prompt: "{q}"
          request_args: {extra_body: {chat_template_kwargs: {think: false}}}
    """)
    project.rows("cut", "whole")
    project.run()
    assert "--reasoning-parser" not in starts(project)[0]["argv"]
    assert (project.responses(), project.responses("direct")) == (["", "m"], ["m", "m"])
    assert project.read("ask_post")[0]["history"]["ask"]["reasoning"] == "m"

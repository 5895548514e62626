"""vLLM's own batch call, timed after the model has loaded and answered once."""

import json
import sys
import time
from pathlib import Path

import psutil
from vllm import LLM, SamplingParams


def clocks():
    """Return the time, and the CPU seconds of this process and of the engine's."""
    engine = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
    return time.time(), time.process_time(), engine


if __name__ == "__main__":
    model, engine, prompts, max_tokens, rounds = json.loads(sys.argv[1])
    llm = LLM(model, **engine)
    llm.chat([{"role": "user", "content": "Hi"}], SamplingParams(max_tokens=1))
    chats, batches = [[{"role": "user", "content": prompt}] for prompt in prompts], []
    for _ in range(rounds):
        before = clocks()
        outputs = llm.chat(chats, SamplingParams(max_tokens=max_tokens, temperature=0))
        used = [end - start for start, end in zip(before, clocks(), strict=True)]
        batches.append([sum(len(output.outputs[0].token_ids) for output in outputs), *used])
    Path("batches.json").write_text(json.dumps(batches))

PYTHON ?= python3
BIN := .venv/bin
# pip compiles on one core, so that is left to COMPILE. Some packages ship files that are no Python 3.
INSTALL := $(BIN)/pip install -q --no-compile
COMPILE := $(BIN)/python -W ignore -m compileall -qq -j 0 -x /tests/ .venv/lib || true
PACKAGES := $(wildcard tests/packages/*.txt)
DEMO_MODEL := HuggingFaceTB/SmolVLM-256M-Instruct

# The core, with no model, browser or cluster. Together they must stay under a minute on two cores.
QUICK := tests/test_surface.py tests/engines/test_replies.py \
    $(patsubst %,tests/task/test_%.py,config expression imports prompts schema) \
    $(patsubst %,tests/records/test_%.py,stored thinking) \
    $(patsubst %,tests/runner/test_%.py,functions preview streaming)

.PHONY: compiled demo test test-quick test-released lint docs extras test-vllm bench

demo: .venv/local.installed
	$(BIN)/stepmill run caption_gen --input_file examples/images.jsonl --save_dir output/demo --model $(DEMO_MODEL) --engine transformers
	@cat output/demo/final_caption_gen.jsonl

# Compiled first, since the tests start the command thousands of times and write no bytecode.
compiled: .venv/dev.installed
	$(BIN)/python -m compileall -q pipeline pp_func prompt_func stepmill

test: compiled
	$(BIN)/pytest -n 3 --dist loadgroup

test-quick: compiled
	$(BIN)/pytest -q -n 3 $(QUICK)

test-released: compiled
	$(BIN)/pytest -n 2 tests/released.py

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, in build/site. A broken link or anchor fails the build.
docs: .venv/dev.installed
	$(BIN)/python docs/generate.py
	$(BIN)/zensical build --strict
	@echo "To read it: $(BIN)/zensical serve"

# If all extras resolve together, so does every set of them. This installs nothing. uv does not
# read pip's settings, so it is given pip's index.
extras: .venv/dev.installed
	index=$${PIP_INDEX_URL:-$$($(BIN)/pip config list | sed -n "s/^.*\.index-url='\(.*\)'/\1/p" | tail -1)}; \
	$(BIN)/uv pip compile pyproject.toml --all-extras --quiet --system-certs \
	    --python $(BIN)/python --python-platform x86_64-manylinux_2_34 \
	    $${index:+--default-index "$$index"} >/dev/null

# Needs `vllm` on PATH, and its interpreter in VLLM_PYTHON if it has an environment of its own.
test-vllm: .venv/dev.installed
	$(BIN)/pytest -m vllm

bench: .venv/dev.installed
	$(BIN)/python -m benchmarks

# On Linux, plain `torch` is a CUDA build of several GB. Without a GPU, take a CPU build: from
# pip's own sources if they have one, else from PyTorch's.
.venv/local.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
	    $(INSTALL) torch==2.13.0+cpu 2>/dev/null || \
	    $(INSTALL) torch --index-url https://download.pytorch.org/whl/cpu || \
	    echo "No CPU build of torch was found, so the default build follows."; \
	fi
	$(INSTALL) -e ".[local]"
	$(COMPILE)
	touch $@

# The packages in tests/packages are data or oracles, so their own requirements are left out.
.venv/dev.installed: .venv/local.installed $(PACKAGES)
	$(INSTALL) -e ".[browser,local,math,mcp,nav,ray,s3,serve,webllama,dev]"
	$(if $(PACKAGES),$(INSTALL) --no-deps $(addprefix -r ,$(PACKAGES)))
	$(COMPILE)
	touch $@

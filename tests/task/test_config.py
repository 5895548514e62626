import resource

import pytest

from tests.support.project import ASK, BASE, limited

STEP = "ask:\n  model_id_or_path: m\n"
PROMPTED = STEP + '  prompt: "{q}"\n'


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (
            STEP + "  promt: hi",
            ':4: step "ask" has the unknown key "promt". Did you mean "prompt"?',
        ),
        (ASK + ASK, ':3: the key "ask" is a duplicate of the one on line 2. Rename'),
        (STEP + "  prompt: {}", ':4: prompt of step "ask" must be text. Put it in quotes'),
        (STEP + "  prompt: {q}", ':4: prompt of step "ask" must be text. Put it in quotes'),
        (STEP + '  prompt: "Use \\boxed{{}}"', ':4: in double quotes, "\\boxed" starts with a'),
        (STEP + '  prompt: "2 \\times 3"', '"\\times" starts with a control character. Use single'),
        (STEP + '  prompt: "match \\d"', "Use single quotes or a | block"),
        (STEP + "  prompt: 'Reply {\"a\": 1}'", "double it: {{ and }}"),
        (STEP + "  prompt: Answer: {q}", ":4: this is not valid YAML"),
        (STEP + "\tprompt: x", "Use spaces, not tabs."),
        (STEP + "  prompt: prompt_func.none.f", "there is no module prompt_func.none"),
        (STEP + "  prompt: '{}'", "no function before it sets row.query_items"),
        (STEP + "  prompt: '{qq}'", ':4: step "ask" names {qq}, which the rows of in.jsonl lack.'),
        (STEP + "  prompt: '{history.x}'", "no earlier step has that reply"),
        (STEP, "it has a model but no prompt"),
        ("ask: {prompt: x}", "it has a prompt but no model"),
        (PROMPTED + "  temperature: 1", "It belongs under request_args."),
        (PROMPTED + "  args: {temprature: 1}", 'Did you mean "temperature"?'),
        (PROMPTED + "  request_args: {max_token: 1}", 'Did you mean "max_tokens"?'),
        (PROMPTED + "  request_args: {top_p: 2}", "less than or equal to 1, not 2"),
        (PROMPTED + "  request_args: {stop: [a, b, c, d, e]}", "at most 4 items"),
        (PROMPTED + "  request_args: {stop: [true]}", "must be text"),
        (PROMPTED + "  request_args: {n: 2}", "needs a temperature above 0"),
        (PROMPTED + "  request_args: {logits_processors: []}", "use logit_bias or bad_words"),
        (PROMPTED + "  model_args: {max_model_length: 1}", 'Did you mean "max_model_len"?'),
        (PROMPTED + "  model_args: {host: x}", "Stepmill chooses it"),
        (PROMPTED + "  images: picture", 'names "picture", which the rows of in.jsonl lack'),
        (PROMPTED + "  pp_func: pp_func.template_pp.get_respons", 'Did you mean "get_response"?'),
        (PROMPTED + "  pp_func: pp_func.templat_pp.f", 'Did you mean "template_pp"?'),
        ("q: {model_id_or_path: m, prompt: x}\n" + ASK, "Write {user_data.q} or {history.q}."),
        ("../up: {}", "the name is used for files"),
        ("ask: [1]", 'step "ask" must be a mapping'),
        ("ask: !!python/name:os.system x", "is not supported"),
        ("", "the task has no step"),
        (
            "a: {model_id_or_path: m, prompt: x, args: {dtype: half}}\n"
            "b: {model_id_or_path: m, prompt: x, args: {dtype: float32}}",
            ':3: args.dtype of step "b" differs from its value at task.yaml:2',
        ),
    ],
)
def test_a_mistake_is_named_before_anything_starts(project, server, steps, expected):
    project.write("task.yaml", (BASE + steps).encode())
    assert expected in project.run(code=2)
    assert not server.calls
    assert not project.out.exists()


def test_all_mistakes_come_at_once_in_line_order(project):
    project.functions("""
        def undecorated(row): ...
        @per_row
        def keep(row, *, words=1): ...
    """)
    project.write("pp_func/broken.py", "import json\n1 / 0\n")
    project.task("""
        a: {pp_func: pp_func.my.undecorated, colour: red}
        b: {pp_func: {pp_func.my.keep: {word: 2}}}
        c: {pp_func: pp_func.broken.f}
    """)
    lines = project.run(code=2).splitlines()
    assert [line.split(":")[1] for line in lines] == ["2", "2", "3", "4"]
    assert "add @per_row" in lines[1]
    assert 'Did you mean "words"?' in lines[2]
    assert "ZeroDivisionError: division by zero (broken.py:2)" in lines[3]


def test_scalars_are_read_as_people_mean_them(project, server):
    project.task(PROMPTED + "  args: {top_p: 1e-3, stop: [yes, no], seed: 7, max_model_len: 99}")
    project.run()
    body = server.calls[0].body
    del body["messages"]
    sampling = {"top_p": 0.001, "stop": ["yes", "no"], "seed": 7}
    assert body == {"model": "m", "max_tokens": 1024, "temperature": 0, **sampling}


def test_overrides_anchors_and_references(project, server):
    project.env["WHERE"] = "out"
    project.task(
        """
        base_config: {input_file: in.jsonl, save_dir: "${oc.env:WHERE}"}
        first: &shared {model_id_or_path: m, prompt: "costs ${price} ${ {q}"}
        second: {<<: *shared, prompt: unused, args: {temperature: 1}}
    """.replace("${ {q}", "${{ {q}")
    )
    project.run(
        "second.prompt=Again: {q} #1", "--limit", "1", "second.request_args.temperature=0.5"
    )
    sent = [(call.prompt, call.body["temperature"]) for call in server.calls]
    assert sent == [("costs ${price} ${ a", 0), ("Again: a #1", 0.5)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["aks.prompt=x"], 'no step "aks". Did you mean "ask"?'),
        (["ask.promt=x"], 'argument ask.promt: step "ask" has the unknown key'),
        (["stray"], "expected key=value"),
        (["base_config.save_dir=${oc.env:UNSET_HERE}"], "UNSET_HERE"),
        (["--model", "judge=x"], 'no role "judge"'),
        (["--endpoint", "ftp://localhost"], "an endpoint is a URL"),
        (["--concurrency", "0"], "--concurrency: should be greater than or equal to 1"),
        (["--input-file", "none.jsonl"], "none.jsonl: the input does not exist"),
        (["base_config.api_key_env=UNSET_HERE"], "UNSET_HERE is not set"),
    ],
)
def test_a_bad_argument_is_named(project, arguments, expected):
    assert expected in project.run(*arguments, code=2)


def test_roles_take_their_own_model_endpoint_and_key(project, server, other_server):
    project.env["JUDGE_KEY"], project.url = "s3cret-key", None
    project.task(f"""
        base_config:
          input_file: in.jsonl
          save_dir: out
          models:
            llm: writer
            judge:
              model_id_or_path: big
              endpoint: ["{other_server.url}"]
              api_key_env: JUDGE_KEY
        ask: {{model_id_or_path: llm, prompt: "{{q}}"}}
        rate: {{model_id_or_path: judge, prompt: "{{ask}}"}}
    """)
    project.run("--model", "judge=bigger", "--endpoint", f"llm=127.0.0.1:{server.port}")

    def seen(calls):
        return {(call.body["model"], call.request.headers.get("Authorization")) for call in calls}

    assert seen(server.calls) == {("writer", None)}
    assert seen(other_server.calls) == {("bigger", "Bearer s3cret-key")}
    assert project.responses("rate") == ["<<a>>", "<<b>>", "<<c>>"]


def test_a_file_from_windows_reads_the_same(project):
    project.write(
        "task.yaml",
        (BASE + STEP + "  prompt: |\n    é {q}\n").replace("\n", "\r\n").encode("utf-8-sig"),
    )
    project.run()
    assert project.responses()[0] == "<é a\n>"


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)
)


def references(first, template, levels=10):
    lines = (f"  a{n + 1}: {template.replace('N', str(n))}\n" for n in range(levels))
    return f"refs:\n  a0: {first}\n" + "".join(lines)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (references("x", "${refs.aN}" * 10), "task.yaml:6: with each ${...} filled in"),
        (references("x", str(["${..aN}"] * 10)), "follows over 10,000 references"),
        (references("x", "${oc.select:refs[aN]}" * 10), "follows over 10,000 references"),
        (references("x" * 500_000, "${.aN}" * 10, 3), "grows by over 16 MB"),
        (LAUGHS, "more than 100,000 values"),
        (MERGES, "more than 100,000 values"),
        ("a: &a [*a]", "nested more than 50"),
        ("a: " + "[" * 100_000, "nested more than 50"),
        ("# " + "x" * 2**20, "1 MB at most"),
    ],
    ids=["references", "lists", "selected", "long", "aliases", "merges", "cycle", "depth", "size"],
)
def test_a_config_past_the_limits_is_refused_under_a_memory_cap(project, text, expected):
    project.write("task.yaml", text)
    assert expected in project.run(code=2, preexec_fn=limited(resource.RLIMIT_DATA, 300 * 2**20))


def test_a_roles_model_may_be_named_like_the_role(project):
    base = "base_config: {input_file: in.jsonl, models: {gpt: gpt2}}"
    project.task(base + '\nask: {model_id_or_path: gpt, prompt: "{q}"}')
    assert "gpt2 on the embedded" in project.cli("check", "task.yaml")

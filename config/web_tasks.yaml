# Make browser tasks from a site, try them in Chromium, and export those that reach their target.
# Rows: {"site": URL, or the folder of a `stepmill nav build`}. Result: final_web_tasks.jsonl.
base_config:
  input_file: input.jsonl
  save_dir: output/web_tasks
  models:
    llm: Qwen/Qwen3-30B-A3B-Instruct-2507-FP8

tasks:
  pp_func:
    - pp_func.navigate.web_tasks: {count: 100, max_pages: 100, delay: 0.25}

browse:
  model_id_or_path: llm
  prompt: "{goal}"
  agent: browser
  agent_args: {max_steps: 15}
  pp_func:
    - pp_func.navigate.keep_reached
    - pp_func.std.export: {file: final_web_tasks.jsonl, chat: browse}

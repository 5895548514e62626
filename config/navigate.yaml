# Follow a site's links to each query's page, and keep the successful walks as conversations.
# Result: final_navigate.jsonl.
# Rows: {"query": text}, such as those that `stepmill nav build SOURCE --out nav` writes.
base_config:
  input_file: nav/queries_8hops_train.jsonl
  save_dir: output/navigate
  models:
    llm: Qwen/Qwen3-30B-A3B-Instruct-2507-FP8

walk:
  model_id_or_path: llm
  prompt: "{query}"
  agent: navigate
  agent_args: {site: nav, mode: read, max_hops: 8, max_steps: 26}
  max_turns: 26
  request_args: {max_tokens: 256}
  on_truncated: drop
  pp_func:
    - pp_func.navigate.keep_found
    - pp_func.std.export: {file: final_navigate.jsonl, chat: walk}

# Reach each goal in Chromium, have a model judge the episode, and export the good ones.
# Rows: {"start_url": URL, "goal": text}. Result: final_web_episodes.jsonl.
base_config:
  input_file: input.jsonl
  save_dir: output/web_episodes
  models:
    llm: Qwen/Qwen3-30B-A3B-Instruct-2507-FP8
    judge: Qwen/Qwen3-30B-A3B-Instruct-2507-FP8

browse:
  model_id_or_path: llm
  prompt: "{goal}"
  agent: browser
  agent_args: {max_steps: 15}
  max_turns: 100
  pp_func: pp_func.web_episodes.keep_ended

judge:
  model_id_or_path: judge
  prompt: pipeline.agents.browser.episode.judge.prompt
  schema: pipeline.agents.browser.episode.judge.Verdict
  on_truncated: drop
  pp_func:
    - pp_func.web_episodes.keep_success
    - pp_func.web_episodes.export: {file: final_web_episodes.jsonl, chat: browse}

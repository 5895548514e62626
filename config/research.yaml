# Answers that take several searches, with checked citations, and the dialogues that found them.
# It needs the index that `stepmill query index SOURCE` builds.
# Rows: {"question": text}. Results: final_research.jsonl and final_research_chat.jsonl.
base_config:
  input_file: input.jsonl
  save_dir: output/research
  models:
    llm: Qwen/Qwen3-30B-A3B-Instruct-2507-FP8

research:
  model_id_or_path: llm
  prompt: "{question}"
  agent: research
  agent_args: {backend: local, index: index.db}
  on_truncated: drop
  pp_func:
    - pp_func.std.save: {to: answer}
    - pp_func.std.export:
        file: final_research.jsonl
        columns: {question: question, answer: answer, queries: queries, citations: citations, sources: results}
    - pp_func.std.export: {file: final_research_chat.jsonl, chat: research}

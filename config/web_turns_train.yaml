# Training conversations from recorded turns, such as WebLINX's. It asks no chat model.
# Rows: {"action_history": [...], "state": {...}, "action": {...}}. Result: final_web_turns_train.jsonl.
base_config:
  input_file: input.jsonl
  save_dir: output/web_turns_train

chat:
  pp_func:
    - pp_func.web_turns.as_chat
    - pp_func.std.export: {file: final_web_turns_train.jsonl, chat: messages}

# The teacher rewrites each date once. All its replies are exported, and then only the right ones.
# Rows: {"written": "5 March 2021", "iso": "2021-03-05"}. The teacher never sees `iso`.
base_config:
  input_file: output/proof/train_dates.jsonl
  save_dir: output/proof/teach
  models:
    teacher: HuggingFaceTB/SmolLM2-360M-Instruct

show: # without an example, the teacher mostly repeats the date
  pp_func:
    pp_func.std.set:
      fields:
        example: [{role: user, content: 9 July 1948}, {role: assistant, content: "1948-07-09"}]

rewrite:
  model_id_or_path: teacher
  system: &system Convert the date to YYYY-MM-DD.
  messages: example
  prompt: "{written}"
  request_args: {max_tokens: 24}
  to: reply
  pp_func:
    - pp_func.std.export: &export
        {file: unchecked.jsonl, system: *system, prompt: written, response: reply}
    - pp_func.std.keep: {where: iso in reply}
    - pp_func.std.export: {<<: *export, file: checked.jsonl}

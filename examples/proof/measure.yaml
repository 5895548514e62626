# How often a model rewrites the held-out dates rightly.
# A reply need only hold the right date, so a wordy one, or one that is cut later, loses nothing.
base_config:
  input_file: output/proof/test_dates.jsonl
  save_dir: output/proof/measure
  models:
    student: HuggingFaceTB/SmolLM2-135M-Instruct

show: # the teacher's example; it is sent only with the override rewrite.messages=example
  pp_func:
    pp_func.std.set:
      fields:
        example: [{role: user, content: 9 July 1948}, {role: assistant, content: "1948-07-09"}]

rewrite:
  model_id_or_path: student
  system: Convert the date to YYYY-MM-DD.
  prompt: "{written}"
  request_args: {max_tokens: 24}
  to: reply
  pp_func:
    - pp_func.std.set: {fields: {right: iso in reply}}
    - pp_func.std.measure: {field: right}

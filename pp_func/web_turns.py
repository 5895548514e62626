"""From recorded turns of a web dialogue to training conversations."""

import json

from pipeline import Drop, Row, per_row
from pipeline.errors import ConfigError, RowError


@per_row
def as_chat(row: Row, *, dmr_name: str | None = None, tokenizer: str | None = None) -> None:
    """Store `messages`: the prompt that `agent: web_turn` sends, and the recorded `action`.

    If the ranker missed the recorded element, that takes the last candidate's place.
    """
    from pipeline.agents.browser.functions import compute_dmr_scores, get_top_dmr_candidates
    from pipeline.agents.browser.turn.predictor import load_predictor
    from pipeline.agents.browser.turn.wire import read_turn
    from pipeline.agents.browser.turn_io.parser import ARGUMENTS, parse_action

    predictor = load_predictor("stepmill", dmr_name, tokenizer)
    proc, action = predictor.proc, row.user_data.get("action")
    if not isinstance(action, dict):
        raise RowError('the row has no recorded "action". See `stepmill web convert`.')
    intent, args = parse_action(json.dumps(action))
    try:
        history, state = read_turn(row.user_data)
        elements = proc.prepare_dmr_elements(state)
    except ConfigError as error:
        raise RowError(str(error)) from None
    scores = compute_dmr_scores(predictor.dmr, proc.prepare_dmr_query(history, state), elements)
    best, uids = get_top_dmr_candidates(elements, scores, proc.top_k)
    if "uid" in args and args["uid"] not in uids:
        best[-1:] = [element for element in elements if element["uid"] == args["uid"]][:1]
        if not best or best[-1]["uid"] != args["uid"]:
            raise Drop("the recorded element is not in view")
    reply = {"intent": intent.replace("textinput", "text_input")}
    reply |= {name: args[name] for name in ARGUMENTS[intent]}
    answer = {"role": "assistant", "content": json.dumps({"action": reply}, ensure_ascii=False)}
    row.user_data["messages"] = [*proc.build_messages(history, state, best), answer]

"""Skills that read a long page and return values, from induction to export, in Chromium."""

import json
import re

from tests.agents.skills.scripted import kind, task_record
from tests.support.browser import bid_of, need_chromium, serve

GOAL = "Ask for the Kettle's offer. What does it cost?"
PAGE = (
    "<input aria-label=Product>"
    + "".join(f"<p>Spoon {n} costs {n}.05</p>" for n in range(300))
    + """<p>Kettle costs 24.90</p><p>Toaster costs 31.00</p><input aria-label=Product id=product>
<button onclick="out.append(`Asked for ${product.value}.`)">Ask</button><p id=out>"""
)
READ = '''\
def read_price(product: str) -> float:
    """The price of a product."""
    for line in read_page().splitlines():
        if f'"{product} costs' in line:
            return float(line.split()[-1].strip('"'))
'''
ASK = '''\
def ask(product: str, price: float):
    """Ask for an offer."""
    focus(find("textbox", "Product", 1))
    keyboard_type(f"{product} at {price}")
    click(find("button", "Ask"))
'''
EPISODE = """\
name = "Kettle"
price = read_price(name)
for product in [name]:
    ask(product, price - 0.9)
send_msg_to_user(f"{price}")
"""


def model(call):
    """It keeps no state, and answers only with what its prompt holds."""
    text = call.prompt
    if kind(call) == "judge":
        return 'It did.\n```json\n{"reason": "as shown", "success": true}\n```'
    if kind(call) == "induce":
        wrong = ASK.replace("{price}", "24.0")
        return f"<think>def no(): ...</think>\n```python\n{READ}{wrong}{EPISODE}```"
    if kind(call) == "again":
        return f"Corrected:\n\n{ASK}{EPISODE}"
    done = len(re.findall(r"^\d+\. ", text, re.MULTILINE))
    if returned := re.search(r"It returned ([\d.]*\d)", text):
        return f'send_msg_to_user("{returned[1]}")'
    if "read_price(" in call.body["messages"][0]["content"]:
        return 'I will look it up.\nread_price("Toaster")'
    if not done:
        return "scroll(0, 100000)"
    if done == 1:
        return f'fill("{bid_of(text.partition("Toaster")[2], "textbox")}", "Kettle at 24")'
    if done == 2:
        return f'click("{bid_of(text, "button")}")'
    return 'send_msg_to_user("{}")'.format(re.search(r"Kettle costs ([\d.]+)", text)[1])


def test_reading_skills_are_learnt_on_the_second_try_used_and_exported(project, server):
    need_chromium()
    server.script, url = model, serve(server, "/", PAGE)
    project.rows({"task_id": 1, "intent": GOAL, "start_url": url, "reset": "true"})
    learn = ("skills", "learn", "--website=w", "--tasks=in.jsonl", "--model=m", "--max_chars=1500")
    assert "kept read_price; kept ask" in project.cli(*learn, "--endpoint", server.url)

    record = task_record(project, 1, website="w")
    assert record["episode"]["steps"][1]["page"]["tree"].startswith("(")  # it had scrolled
    assert record["cleaned"][1] == 'fill(find("textbox", "Product", 1), "Kettle at 24")'
    [induce] = [call.prompt for call in server.calls if kind(call) == "induce"]
    assert '"Kettle costs 24.90"' in induce and "The answer was: 24.90" in induce
    assert "\nkeyboard_type(text)" in induce

    [again] = [call.body["messages"] for call in server.calls if kind(call) == "again"]
    assert again[0]["content"] == induce and READ in again[1]["content"]
    assert "- ask: a call failed: run with other values for `price`" in again[2]["content"]
    second = record["second_try"]["verification"]
    assert [step["replayed"] for step in second["steps"]] == [True, True, False]
    assert "Asked for Kettle at 24.0." in second["page"]["tree"] and second["answer"] == "24.9"
    assert record["refused"] == {}

    server.calls.clear()
    project.task("""
web:
  model_id_or_path: m
  prompt: "{q}"
  agent: browser
  agent_args: {skills: output/skills/w/skills.py, screenshots: false, max_chars: 1500}
  pp_func: {pp_func.std.export: {chat: web, file: chats.jsonl}}
""")
    project.rows({"q": "What does the Toaster cost?", "start_url": url})
    project.run()
    assert project.column("web_post", "episode")[0]["answer"] == "31.0"
    assert "31.00" not in server.calls[0].prompt  # it stands below what the prompt shows
    lines = (project.out / "chats.jsonl").read_text().splitlines()
    assert [json.loads(line)["messages"] for line in lines] == [
        [*call.body["messages"], {"role": "assistant", "content": model(call)}]
        for call in server.calls
    ]

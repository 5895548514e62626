"""A scripted stand-in for a model on the Roundup example. It shows logic, never quality."""

import json
import re

CREATE = '''\
def create_issue(title: str, priority: str = "bug"):
    """Create an issue."""
    click(find("link", "Create New"))
    fill(find("textbox", "", 4), title)
    select_option(find("combobox"), priority)
    click(find("button", "Submit"))
'''
OPEN = '''\
def open_issue(title: str):
    """Open an issue from the list."""
    click(find("link", title))
'''
ASSIGN = '''\
def assign(title: str, user: str):
    """Assign an issue."""
    click(find("link", title))
    select_option(find("combobox", "", 2), user)
    click(find("button", "Submit"))
'''
COMMENT = '''\
def comment(note: str, title: str):
    """Add a note to an issue."""
    open_issue(title)
    fill(find("textbox", "", 8), note)
    click(find("button", "Submit"))
'''
IDLE = '''\
def look():
    """Point at the heading."""
    hover(find("heading"))
'''
# What it proposes after each task, by a word of the goal.
PROPOSALS = {
    "Printer": CREATE + 'create_issue("Printer list is empty", "urgent")\nsend_msg_to_user("Done")',
    "backend": ASSIGN.replace("2), user", '2), "support"')
    + 'assign("Export loses accents", "backend")',
    "design": ASSIGN + 'click(find("link", "Add a dark theme"))',
    "frontend": IDLE + OPEN + ASSIGN + 'look()\nassign("Login page is slow", user="frontend")',
    "mobile": OPEN + COMMENT + 'comment("Seen again on mobile", "Login page is slow")',
}
_GOALS = {
    "create_issue": r'Create .* "(?P<title>.*)" and the priority (?P<priority>\w+)',
    "assign": r'Assign the issue "(?P<title>.*)" to (?P<user>\w+)',
    "comment": r'Add the note "(?P<note>.*)" to the issue "(?P<title>.*)"',
}


def kind(call):
    if call.prompt.startswith("That reply can't be used"):
        return "again"
    starts = {"Goal:": "act", "An agent": "judge", "Turn what": "induce"}
    return next(name for start, name in starts.items() if call.prompt.startswith(start))


def model(call):
    text = call.prompt
    if "into a workflow" in text:
        return "Create an issue\n1. Click Create New\n2. Type {title}"
    if kind(call) == "again":
        return "I have nothing better."
    if kind(call) == "induce":
        goal = re.findall("Episode for the goal: (.*)", text)[-1]
        code = next((code for word, code in PROPOSALS.items() if word in goal), "")
        return f"Here it is:\n```python\n{code}\n```"
    goal = re.search("^Goal: (.*)", text, re.MULTILINE)[1]
    skill, found = next((k, m) for k, p in _GOALS.items() if (m := re.match(p, goal)))
    values = found.groupdict()
    if kind(call) == "judge":
        page = text.partition("The last page:")[2]
        saved = bool(re.search(r"edited ok|issue \d+ created", page))
        shown = all(f'"{value}"' in page for value in values.values())
        return json.dumps({"reason": "as the page shows", "success": saved and shown})
    done = re.findall(r"^\d+\. (\w+)\(", text, re.MULTILINE)
    if skill in done or 'on button "Submit' in text:
        return act("send_msg_to_user", text="Done")
    if f"\n{skill}(" in call.body["messages"][0]["content"]:
        return act(skill, **values)
    name, pattern, args = _by_hand(skill, **values)[len(done)]
    return act(name, bid=re.search(pattern, text)[1], **args)


def _by_hand(skill, title, priority=None, user=None, note=None):
    def field(label):
        return rf'rowheader "{label}"\n.*\n *\[(\d+)\]'

    start = "Create New" if skill == "create_issue" else title
    middle = {
        "create_issue": [
            ("fill", field("Title"), {"value": title}),
            ("select_option", field("Priority"), {"options": priority}),
        ],
        "assign": [("select_option", field("Assigned To"), {"options": user})],
        "comment": [("fill", field("Change Note"), {"value": note})],
    }
    submit = ("click", r'\[(\d+)\] button "Submit', {})
    return [("click", rf'\[(\d+)\] link "{start}"', {}), *middle[skill], submit]


def act(name, /, **args):
    return json.dumps({"thought": "This is next. It has to be.", "action": {name: args}})


def task_record(project, task_id, experiment="asi", website="roundup"):
    path = project.path / "output/skills" / website / experiment / f"task-{task_id}.json"
    return json.loads(path.read_text())

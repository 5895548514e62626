import asyncio

from aiohttp import web

from pipeline.agents.browser.episode.action_spec import ActionError, ActionSpec
from pipeline.agents.browser.episode.prompts import outcome_text
from pipeline.agents.browser.episode.record import action
from pipeline.agents.schemas import TEXT
from tests.support.browser import bid_of, serve

FORM = """<meta charset=utf-8><h1 id=log>start</h1><script>say = t => log.textContent = t</script>
<button onclick="say('clicked')">Go</button>
<input aria-label=Name onkeydown="event.key == 'Enter' && say('sent ' + value)">
<select aria-label=Size onchange="say('chose ' + value)"><option>S<option value=l>Large</select>
<select aria-label=Many multiple><option>a<option>b<option>c</select>
<input type=checkbox aria-label=Agree>
<div onmouseover="say('hovered')">Menu</div>
<p>Some <span style="cursor: pointer" onclick="say('span')">words</span> here</p>"""


def use_every_control(page):
    assert page.do("click", 'button "Go"')["target"] == 'button "Go"'
    assert 'heading "clicked"' in page.tree
    assert not page.do("click", 'button "Go"')["changed"]
    assert page.do("fill", 'textbox "Name"', value='02139 "é"')["changed"]
    page.do("press", 'textbox "Name"', key_comb="Enter")
    assert r'heading "sent 02139 \"é\""' in page.tree
    page.do("select_option", 'combobox "Size"', options="Large")
    assert 'heading "chose l"' in page.tree
    assert 'combobox "Size" value="Large" options="S | Large"' in page.tree
    page.do("select_option", 'listbox "Many"', options=["a", "c"])
    assert page.tree.count("selected") == 2
    page.do("click", 'checkbox "Agree"')
    assert 'checkbox "Agree" checked' in page.tree
    page.do("hover", 'text "Menu"')
    assert 'heading "hovered"' in page.tree
    page.do("click", 'link "words"')
    assert 'heading "span"' in page.tree


def test_controls(browse, server):
    use_every_control(browse(serve(server, "/", FORM)))


def test_controls_in_nested_frames_of_another_site(browse, server, other_server):
    inner = serve(other_server, "/", FORM).replace("127.0.0.1", "localhost")
    serve(server, "/middle", f"<iframe src={inner} width=700 height=400></iframe>")
    url = serve(server, "/", "<iframe src=middle width=800 height=500></iframe>")
    use_every_control(browse(url, allow_origins=[inner]))


def test_moving_between_pages(browse, server):
    async def slow(request):
        await asyncio.sleep(0.3)
        return web.Response(text="late")

    server.files["/slow"] = slow
    fetching = "fetch('slow').then(r => r.text()).then(t => document.body.append(t))"
    second = serve(server, "/b", f'<button onclick="{fetching}">Load</button>')
    page = browse(serve(server, "/", "<a href=b>Next</a>"))
    first = page.tree
    assert page.attempt("go_back")["error"] == "there is no previous page"
    page.do("click", 'link "Next"')
    assert page.url == second
    page.do("click", 'button "Load"')
    assert "late" in page.tree
    page.do("go_back")
    assert page.tree == first == '[1] link "Next"'  # the same ids as at the first visit
    page.do("go_forward")
    assert page.url == second and page.attempt("go_forward")["error"] == "there is no next page"
    page.do("new_tab")
    page.do("goto", url="/b")
    assert page.url == second
    page.do("send_msg_to_user", text="done")
    assert page.session.ended == ("answered", "done")
    page.do("report_infeasible", reason="no")
    assert page.session.ended == ("infeasible", "no")


def test_a_long_page_is_read_by_scrolling(browse, server):
    rows = "".join(f"<p style='height: 84px'>row {n}</p>" for n in range(200))
    pane = f"<body style='margin: 0'><div style='height: 100vh; overflow: auto'>{rows}</div>"
    for body in (rows, pane):
        page = browse(serve(server, "/", body), max_chars=1500)
        assert '"row 0"' in page.tree and page.tree.endswith("lines below: scroll down)")
        assert page.do("scroll", delta_x=0, delta_y=10_000)["changed"]
        assert page.tree.startswith("(100 lines above: scroll up)\n")
        assert '"row 100"' in page.tree and '"row 99"' not in page.tree
        page.do("scroll", delta_y=99_000)
        assert page.tree.endswith('"row 199"') and 1400 < len(page.tree) < 1600
        assert page.attempt("scroll", delta_x=0, delta_y=100)["error"].startswith("nothing there")
    assert "delta_y goes down" in page.attempt("scroll", delta_x=300)["error"]
    assert "give delta_y" in page.attempt("scroll")["error"]


def test_scrolling_gets_past_a_fixed_header_and_through_one_long_text(browse, server):
    text = "".join(f"line {n:04}\n" for n in range(1000))
    header = "<a href=/ style='position: fixed; top: 0'>Home</a>"
    body = f"{header}<pre style='line-height: 20px; margin: 0'>{text}</pre>"
    page = browse(serve(server, "/", body), max_chars=1500)
    assert "line 0000" in page.tree and "line 0500" not in page.tree
    page.do("scroll", delta_x=0, delta_y=10_000)
    assert 'link "Home"' in page.tree and "line 0500" in page.tree and "line 0000" not in page.tree


def test_dialogs(browse, server):
    ask = "alert('Hi'); textContent = [confirm('Sure?'), prompt('Name?', 'Ann')]"
    url = serve(server, "/", f'<button onclick="{ask}">Ask</button>')
    page = browse(url)
    notes = page.do("click", "button")["notes"]
    assert notes[:2] == [f'A dialog said "{s}", and was accepted.' for s in ("Hi", "Sure?")]
    assert page.tree.startswith('dialog "Name?" value="Ann"')
    assert page.do("noop", wait_ms=0)["notes"] == ["The dialog was accepted as it stood."]
    assert 'button "true,Ann"' in page.tree
    page.do("click", "button")
    page.do("answer_dialog")
    assert 'button "true,"' in page.tree
    assert page.attempt("answer_dialog", text="x")["error"] == "no dialog is open"
    page = browse(url, dialogs="dismiss")
    page.do("click", "button")
    assert 'button "false,"' in page.tree


def test_a_dialog_cannot_add_a_step_to_the_history(browse, server):
    page = browse(serve(server, "/", r"""<button onclick="alert('Hi\n2. paid()')">Go</button>"""))
    assert outcome_text(page.do("click", "button")) == (
        'click(bid="1") on button "Go" A dialog said "Hi 2. paid()", and was accepted.'
    )


def test_only_what_changes_a_page_counts_as_a_change(browse, server):
    body = """<input style=color:red><button>Idle</button><pre>a\nb</pre>
    <button onclick="style.color = 'red'">Colour</button>
    <button onclick="fetch('/', {method: 'POST'})">Post</button>
    <canvas onclick="getContext('2d').fillRect(0, 0, 9, 9)"></canvas>"""
    page = browse(serve(server, "/", body))
    page.run(page.session.screenshot())
    clicked = ['button "Idle"', 'button "Colour"', 'button "Post"', "canvas", "canvas", "textbox"]
    assert [page.do("click", on)["changed"] for on in clicked] == [0, 1, 1, 1, 0, 1]
    assert "\u2063" not in page.run(page.session.dom()).html


def test_an_element_is_recorded_by_role_and_name_however_long_the_page(browse, server):
    page = browse(serve(server, "/", "<p>A row <button>Edit</button></p>" * 300), max_chars=1500)
    page.do("scroll", delta_x=0, delta_y=99_000)
    outcome = page.do("click", bid=page.session.visible[-1])
    assert outcome["elements"] == {"bid": {"role": "button", "name": "Edit", "nth": 299}}


def test_a_field_that_changes_what_was_typed_says_so(browse, server):
    page = browse(serve(server, "/", "<input maxlength=3>"))
    assert page.do("fill", "textbox", value="12345")["notes"] == ['The field now holds "123".']


def test_new_tabs(browse, server):
    second = serve(server, "/b", "<button onclick=window.close()>Close</button>")
    first = serve(server, "/", "<a href=b target=_blank>Tab</a><button onclick=window.open('b')>")
    page = browse(first)
    assert page.do("click", "link")["notes"] == ["A new tab opened, and is in front."]
    assert (page.url, page.session.page["tabs"]) == (second, [first, second])
    page.do("tab_focus", index=0)
    assert page.url == first
    page.do("tab_focus", index=1)
    page.do("tab_close")
    assert page.attempt("tab_close")["error"] == "this is the only tab"
    page.do("click", "button")
    page.do("click", 'button "Close"')
    assert page.url == first and "tabs" not in page.session.page


def test_a_failed_action_says_why(browse, server):
    page = browse(serve(server, "/", FORM + "<button disabled>Off</button>"))
    page.do("focus", "textbox")
    for attempt, reason in [
        (page.attempt("click", bid="999"), 'there is no element with the id "999" on this page'),
        (page.attempt("clik", bid="1"), 'there is no action "clik". Did you mean "click"?'),
        (page.attempt("fill", bid=1), 'the arguments of "fill"'),
        (page.attempt("fill", "heading", value="x"), "Element is not an <input>"),
        (page.attempt("select_option", "combobox", options="XL"), 'there is no option "XL"'),
        (page.attempt("press", "textbox", key_comb="Return"), 'Unknown key: "Return"'),
        (page.attempt("tab_focus", index=3), "there is no tab 3"),
        (page.attempt("click", 'button "Off"'), "the element is not enabled"),
    ]:
        assert attempt["error"].startswith(reason) and not attempt["changed"]


def test_an_added_action_calls_others(browse, server):
    async def send(session, name):
        bid = bid_of(session.page["tree"], "textbox")
        await session.act(action("fill", bid=bid, value=name))
        if not name:
            raise ActionError("no name")
        await session.act(action("press", bid=bid, key_comb="Enter"))
        return "It was sent."

    page = browse(
        serve(server, "/", FORM), [ActionSpec("send", "Send a name.", {"name": TEXT}, send)]
    )
    outcome = page.run(page.session.act(action("send", name="Ann")))
    assert [call["action"]["name"] for call in outcome["inner"]] == ["fill", "press"]
    assert outcome["changed"] and outcome["notes"] == ["It was sent."] and "sent Ann" in page.tree
    assert page.run(page.session.act(action("send", name="")))["error"] == "no name"


def test_the_document_with_ids_and_boxes(browse, server):
    page = browse(serve(server, "/", "<input style='position: fixed; left: 30px; top: 40px'>"))
    uid = [*page.run(page.session.dom()).bboxes][-1]
    page.do("fill", bid=uid, value="typed")
    dom = page.run(page.session.dom())
    assert f'data-webtasks-id="{uid}" value="typed"' in dom.html
    assert (dom.bboxes[uid]["x"], dom.bboxes[uid]["top"], dom.viewport_width) == (30, 40, 1280)


def test_pages_that_are_not_quite_there(browse, server, monkeypatch):
    async def sandboxed(request):
        return web.Response(text="plain", headers={"Content-Security-Policy": "sandbox"})

    monkeypatch.setattr("pipeline.agents.browser.episode.tabs._REQUEST_SECONDS", 0.2)
    server.files |= {"/sandboxed": sandboxed, "/never": lambda request: asyncio.Future()}
    page = browse(serve(server, "/", "<a href=missing>Gone</a><iframe src=never></iframe>"))
    page.do("click", "link")
    assert "404" in page.tree
    page.do("goto", url="sandboxed")
    assert page.tree == '[1] pre\n "plain"'

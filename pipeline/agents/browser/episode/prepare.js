// Runs in each frame before Playwright's accessibility snapshot, and returns what that would lose.
// An element that needs a hint gets a mark in its name, by which tree.py finds the hint again.
// `window.__stepmill.unmark()` removes the marks.
([frame, mostElements, mostCharacters]) => {
  const root = document.documentElement, hints = {};
  const facts = {
    elements: document.getElementsByTagName("*").length,
    characters: root?.textContent.length ?? 0,
    born: performance.timeOrigin,
    hints,
  };
  if (!root || facts.elements > mostElements || facts.characters > mostCharacters) return facts;
  const own = window.__stepmill ??= {keys: new WeakMap(), last: 0};
  own.unmark?.();

  const FORMATS = {
    date: "YYYY-MM-DD", time: "HH:MM", "datetime-local": "YYYY-MM-DDTHH:MM",
    month: "YYYY-MM", week: "YYYY-Www", color: "#rrggbb",
  };
  const CONTROL = "a[href], button, [role=button], [role=link]";
  const NAMED = "[aria-label], [aria-labelledby], [title], [alt]:not([alt=''])";
  const within = parent => [...parent.querySelectorAll("*")]
    .flatMap(e => e.shadowRoot ? [e, ...within(e.shadowRoot)] : e);
  const percent = (at, most) => `${Math.round(100 * Math.abs(at) / most)}%`;
  const state = [scrollX, scrollY, getSelection()], marked = [];

  for (const e of within(document)) {
    if (e === root || e === document.body || !e.checkVisibility()) continue;
    const style = getComputedStyle(e), outer = getComputedStyle(e.parentElement ?? root);
    const hint = {}, cursor = style.cursor === outer.cursor ? "" : style.cursor;
    const clickable = (cursor === "pointer" && !e.parentElement?.closest(CONTROL))
      || (e.onclick && outer.cursor !== "pointer");
    const editable = e.isContentEditable && !e.parentElement?.isContentEditable;
    // Many sites show that such an icon can be clicked only while the mouse is on it.
    const pictured = !e.firstChild && e.matches("span, i") && !e.parentElement?.closest(CONTROL)
      && `${style.content} ${style.backgroundImage}`.includes("url(");
    if (!e.hasAttribute("role")) {
      if (editable) e.setAttribute("role", "textbox");
      // The snapshot would fold these into the text around them.
      else if (clickable && e.matches("span, a:not([href]), i, b, u")) e.setAttribute("role", "link");
    }
    if (editable || e.localName === "pre") hint.text = e.innerText;
    if (e.localName === "textarea" && e.value.includes("\n")) hint.text = e.value;
    if (e.localName === "pre" && !editable) hint.role = "pre";
    if (e.localName === "input" && FORMATS[e.type]) hint.format = FORMATS[e.type];
    if (e.localName === "canvas" || (e.localName === "svg" && e.clientWidth > 64)) {
      Object.assign(hint, {role: e.localName, placed: true});
      try { state.push(e.toDataURL()); } catch {}  // an svg, or a canvas with a foreign image
    } else if (
      (clickable || pictured || e.matches(CONTROL))
      && !e.textContent.trim() && !e.matches(`${NAMED}, :read-write`)
      && !e.matches("input, select, textarea, label, iframe") && !e.querySelector(`${NAMED}, input`)
    ) {
      const words = one => [one.id, one.getAttribute("class"), one.getAttribute("src")?.match(/^(?!data:).*?([^/]*)$/)?.[1]];
      hint.icon = [e, ...e.querySelectorAll("*")].slice(0, 3).flatMap(words).filter(Boolean).join(" ");
      if (pictured && !clickable) hint.role = "img";
    }
    if (e.getAttribute("draggable") === "true" || /^(move|grab|all-scroll)$/.test(cursor)
      || e.matches(".ui-draggable, .ui-sortable-handle, .ui-slider-handle, .ui-resizable-handle"))
      Object.assign(hint, {state: "draggable", placed: true});
    else if (e.ondrop || e.matches(".ui-droppable")) Object.assign(hint, {state: "droppable", placed: true});
    if (e.localName !== "select") {
      const down = /auto|scroll/.test(style.overflowY) && e.scrollHeight - e.clientHeight;
      const right = /auto|scroll/.test(style.overflowX) && e.scrollWidth - e.clientWidth;
      if (down > 1) hint.scrolled = `${percent(e.scrollTop, down)} down`;
      else if (right > 1) hint.scrolled = `${percent(e.scrollLeft, right)} right`;
      if (down > 1) hint.content = [e.scrollTop, e.scrollHeight];
    }
    if (e.scrollTop || e.scrollLeft) state.push(e.scrollTop, e.scrollLeft);
    if (Object.keys(hint).length) marked.push([e, hint]);
  }

  // Tells whether an action had an effect that the tree doesn't show, such as a drawing or a colour.
  const whole = [root.outerHTML, ...state].join();
  facts.checksum = 0;
  for (let n = 0; n < whole.length; n++) facts.checksum = Math.imul(facts.checksum, 31) + whole.charCodeAt(n) | 0;

  const undo = marked.map(([e, hint]) => {
    if (!own.keys.has(e)) own.keys.set(e, ++own.last);
    const key = `${frame}.${own.keys.get(e)}`;
    const name = e.matches("input, textarea, [role=textbox]") ? "placeholder" : "aria-label";
    const before = e.getAttribute(name);
    hints[key] = hint;
    e.setAttribute(name, `${before ?? ""}\u2063${key}\u2063`);
    return () => before === null ? e.removeAttribute(name) : e.setAttribute(name, before);
  });
  own.unmark = () => undo.splice(0).forEach(one => one());
  return facts;
}

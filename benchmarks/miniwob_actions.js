// A solution for each MiniWoB++ task that needs a position or a drag. Each yields the agent's
// actions. It reads positions from the page, as a model would from a screenshot, and changes nothing.
(() => {
  const all = css => [...document.querySelectorAll(css)], one = css => all(css)[0];
  const box = e => (typeof e === "string" ? one(e) : e).getBoundingClientRect();
  const at = (e, across = 0.5, down = 0.5) =>
    Array.isArray(e) ? e : [box(e).x + across * box(e).width, box(e).y + down * box(e).height];
  const by = (e, dx, dy) => [at(e)[0] + dx, at(e)[1] + dy];
  const mouse = name => e => [name, {x: at(e)[0], y: at(e)[1]}];
  const [click, move, down, up] = ["click", "move", "down", "up"].map(name => mouse(`mouse_${name}`));
  const drag = (a, b) =>
    ["mouse_drag_and_drop", {from_x: at(a)[0], from_y: at(a)[1], to_x: at(b)[0], to_y: at(b)[1]}];
  const goal = () => one("#query").textContent, numbers = () => goal().match(/-?\d+/g).map(Number);
  const submit = () => click(all("#area button").at(-1));
  const then = first => function* () { yield first(); yield submit(); };
  const towards = (a, b, length) => at(b).map((v, n) =>
    (v - at(a)[n]) * length / Math.hypot(at(b)[0] - at(a)[0], at(b)[1] - at(a)[1]));

  function* reach(e) {  // in a scrolling #area
    const dy = at(e)[1] - at("#area")[1];
    if (Math.abs(dy) > 50) yield ["scroll_at", {x: at("#area")[0], y: at("#area")[1], dx: 0, dy}];
  }
  // An icon has no size while its picture for a hover loads, so the mouse gets there first.
  function* press(e) { yield* reach(e); yield move(e); yield click(e); }
  function* slide(id, value) {
    const [least, most, way] = ["min", "max", "orientation"].map(key => $(id).slider("option", key));
    const share = (value - least) / (most - least);
    yield drag(`${id} span`, way === "vertical" ? at(id, 0.5, 1 - share) : at(id, share));
    for (let n = 0; n < 9 && $(id).slider("value") !== value; n++)
      yield ["keyboard_press", {key: $(id).slider("value") < value ? "ArrowRight" : "ArrowLeft"}];
  }
  const sort = (item, place) => {
    const from = all("li").indexOf(item);
    return drag(item, by(all("li")[place], 0, place > from ? 5 : -5));
  };
  const nudge = css => then(() => drag(css,
    by(css, ...{left: [-12, 0], right: [12, 0], up: [0, -12], down: [0, 12]}[goal().split(" ")[3]])));
  const highlight = paragraph => then(() => drag(at(paragraph(), 0.002, 0.2), at(paragraph(), 0.99, 0.9)));
  function* gather() {
    const [left, right] = all("#shape-container"), word = goal().split(" ")[2];
    const tag = {circles: "circle", rectangles: "rect", triangles: "polygon"}[word];
    for (const [n, e] of all("svg > :not(#shape-container)").entries()) {
      const into = e.localName === tag || e.getAttribute("fill") === word ? left : right;
      if (into) yield drag(e, at(into, 0.3 + n / 10));
    }
    yield submit();
  }
  function* posts() {
    const [, action, user] = goal().match(/"(\w+)".* (@\w+)/);
    const theirs = all(".media").filter(e => e.querySelector(".username").textContent === user);
    for (const post of theirs.slice(0, +goal().match(/ on (\d+) /)?.[1] || 99))
      yield* press(post.querySelector(`.${action.toLowerCase()}`));
    yield* press(one("#area button"));
  }
  const follow = css => function* () {
    for (;;) {
      const e = all(css).find(e => at(e)[0] > 10 && at(e)[0] < 150);
      yield e ? (css === ".item" ? click : move)(e) : ["noop", {wait_ms: 50}];
    }
  };

  window.solutions = {
    "bisect-angle": then(() => {
      const [a, b] = all(".init-black").map(e => towards(".init-blue", e, 15));
      return click(by(".init-blue", a[0] + b[0], a[1] + b[1]));
    }),
    "chase-circle": follow("#circ"),
    "circle-center": then(() => click(".black-circle")),
    *"click-color"() { yield click(`#area [data-color=${core.getUtterance().split(" ")[3]}]`); },
    *"click-shades"() { yield* all(`[data-color=${goal().split(" ")[5]}]`).map(click); yield submit(); },
    *"daily-calendar"() {
      const [, size, unit, name, hour, half] = goal().match(/([\d.]+) (\w+) event named "(\w+)", between (\d+)(.)/);
      const slots = unit === "mins" ? size / 30 : size * 2, first = 2 * (hour % 12 + 12 * (half === "P"));
      yield* reach(one(`#hh-${first}`));
      yield drag(at(`#hh-${first}`, 0.5, 0.3), at(`#hh-${first + slots - 1}`, 0.5, 0.7));
      yield click("#event-name");
      yield ["keyboard_type", {text: name}];
      yield* press(one(".create"));
    },
    "drag-box": then(() => drag("#draggableSmall", "#draggableLarge")),
    "drag-circle": nudge("circle"),
    *"drag-cube"() {
      for (let n = 0; n < 20 && one(".active").textContent !== `${numbers()[0]}`; n++) {
        const to = n % 4 < 3 ? [160, 110] : [80, 190];
        yield* [down([80, 110]), move(to), up(to)];  // it turns only while the button is held
        yield ["noop", {}];
      }
      yield submit();
    },
    *"drag-items"() { yield sort(all("li").find(e => goal().includes(` ${e.textContent} `)), numbers()[0] - 1); },
    *"drag-items-grid"() {
      const item = all("li").find(e => goal().includes(` ${e.textContent} `));
      yield sort(item, all("li").indexOf(item) + {up: -3, down: 3, left: -1, right: 1}[goal().split(" ")[2]]);
    },
    "drag-shapes": gather,
    "drag-shapes-2": gather,
    "drag-single-shape": nudge(".black-shape"),
    *"drag-sort-numbers"() {
      for (const [place, e] of all("li").sort((a, b) => a.textContent - b.textContent).entries())
        if (all("li")[place] !== e) yield sort(e, place);
      yield submit();
    },
    *"draw-circle"() {
      const ring = n => by("#circ", 22 * Math.cos(n * Math.PI / 5), 22 * Math.sin(n * Math.PI / 5));
      yield down(ring(0));
      for (let n = 1; n < 10; n++) yield move(ring(n));
      yield up(ring(10));
      yield submit();
    },
    "draw-line": then(() => {
      const [dx, dy] = goal().includes("vertical") ? [0, 25] : [25, 0];
      return drag(by("#circ", -dx, -dy), by("#circ", dx, dy));
    }),
    "find-midpoint": then(() => {
      const [a, b] = all(".black-circle").map(e => at(e));
      return click([(a[0] + b[0]) / 2, (a[1] + b[1]) / 2]);
    }),
    *"form-sequence"() {
      yield* slide("#slider", numbers()[0]);
      yield click(`#checkbox-${numbers()[1]}`);
      yield submit();
    },
    *"grid-coordinate"() { yield click(document.getElementById(`(${numbers()})`)); },
    "highlight-text": highlight(() => "#randomText"),
    "highlight-text-2": highlight(() => all("#randomText p")[numbers()[0] - 1]),
    *"hot-cold"() {
      for (let n = 0; n < 12; n++) {
        const point = at("#touch-area", (n % 4 + 0.5) / 4, (Math.floor(n / 4) + 0.5) / 3);
        yield move(point);
        if (one("#signal").textContent !== "ICE COLD") return yield click(point);
      }
    },
    "hover-shape": follow("#highlight"),
    "moving-items": follow(".item"),
    *"order-food"() {
      for (const e of all(".food-item").filter(e => goal().includes(e.dataset.item)))
        yield* press(e.querySelector(".add"));
      yield* press(one("#area button"));
    },
    "resize-textarea": then(() => {
      const change = goal().includes("larger") ? 15 : -15;
      return drag(".ui-resizable-se", by(".ui-resizable-se", change, change));
    }),
    "right-angle": then(() => {
      const [dx, dy] = towards("#init-blue", "#init-black", 15);
      return click(by("#init-blue", -dy, dx));
    }),
    *"social-media"() {
      const [, user, label] = goal().match(/(@\w+).*"(.*)"/);
      const post = all(".media").find(e => e.querySelector(".username").textContent === user);
      const e = post.querySelector(`.${Object.keys(ACTIONS).find(key => ACTIONS[key] === label)}`);
      if (e.localName === "li") yield* press(post.querySelector(".more"));
      yield* press(e);
    },
    "social-media-all": posts,
    "social-media-some": posts,
    *"tic-tac-toe"() {
      const LINES = ["012", "345", "678", "036", "147", "258", "048", "246"];
      for (;;) {
        const free = n => !one(`#ttt-${n}`).className;
        const third = mark => LINES.map(line => [...line])
          .filter(line => line.filter(n => one(`#ttt-${n}`).className === mark).length === 2).flat();
        yield click(`#ttt-${[...third("mark-x"), ...third("mark-o"), ..."402681357"].find(free)}`);
      }
    },
    *"use-slider"() { yield* slide("#slider", numbers()[0]); yield submit(); },
    *"use-slider-2"() {
      for (const [n, value] of numbers().entries()) yield* slide(`#slider-${n + 1}`, value);
      yield submit();
    },
  };
  return Object.keys(window.solutions);
})()

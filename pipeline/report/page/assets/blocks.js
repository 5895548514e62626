// A row's blocks: text, chats, tool calls and images. The report and the review page share this.

const MAX_MARKS = 200;

/** The text in pieces, with the words searched for marked. */
function marked(text, pattern) {
  if (!pattern) return text;
  const pieces = text.split(pattern);
  const rest = pieces.splice(2 * MAX_MARKS + 1).join("");
  return [pieces.map((piece, n) => (n % 2 ? el("mark", piece) : piece)), rest];
}

/** The stretch of whole words in which a text differs from its twin in the other run. */
function differing(text, twin, pattern) {
  const [ours, theirs] = [text, twin].map((one) => one.split(/(?<=\s)|(?=\s)/));
  const most = Math.min(ours.length, theirs.length);
  let start = 0;
  let end = 0;
  while (start < most && ours[start] === theirs[start]) start++;
  while (end < most - start && ours.at(-1 - end) === theirs.at(-1 - end)) end++;
  const part = (from, to) => marked(ours.slice(from, to).join(""), pattern);
  return [part(0, start), el("span.differs", part(start, ours.length - end)), part(ours.length - end)];
}

function drawText(block, twin, pattern) {
  return el(
    "div.text",
    { dir: "auto" },
    twin && twin.text !== block.text ? differing(block.text, twin.text, pattern) : marked(block.text, pattern),
    !block.text && el("span.soft", "(empty)"),
    block.more && [el("span.gap", `${counted(block.more, "character")} left out of this page`), marked(block.tail, pattern)],
  );
}

/** Show an image over the page. A click switches between the window's size and its own. */
function enlarge(images, thumb, name) {
  const large = images.large?.[thumb] ?? {};
  const image = el("img", { src: large.url ?? images.thumbs[thumb], alt: name, onclick: () => dialog.classList.toggle("actual") });
  const original = large.file && el("a", { href: large.file, target: "_blank", rel: "noreferrer" }, "Open the file");
  const close = el("button.chip", { autofocus: true, onclick: () => dialog.close() }, "Close", el("kbd", "Esc"));
  const dialog = el("dialog.viewer", { ariaLabel: name, onclose: () => dialog.remove() }, el("p.about", el("span.soft", name), original, close), el("div", image));
  document.body.append(dialog);
  dialog.showModal();
}

function drawMedia(block, { pattern, shown, images }) {
  const name = el("figcaption", marked(block.text, pattern), block.problem && `: ${block.problem}`);
  if (block.thumb === undefined) return el("figure.media.plain", name);
  const onclick = () => enlarge(images, block.thumb, block.text);
  const image = el("button.zoom", { title: "Enlarge", onclick }, el("img", { src: images.thumbs[block.thumb], alt: block.text }));
  const figure = el(`figure.media${block.screen ? ".screen" : shown.has(block.thumb) ? ".again" : ""}`, image, name);
  shown.add(block.thumb);
  return figure;
}

function drawShares(block) {
  const line = ([label, share]) => [el("span", label), el("span.track", sized(el("i.accent"), "width", share)), el("span", percent(share, 1))];
  return el("div.block", el("div.label", block.label), el("div.shares", block.shares.map(line)));
}

/** A field as JSON would have it, so that a search for `"score": 5` finds it. */
const asPair = (block) => (block.style === "data" || block.style === "set" ? `"${block.label}": ${block.text.slice(0, 200)}` : "");

function drawBlock(block, twin, pattern) {
  if (block.style === "note") return el("p.soft", block.text);
  if (block.shares) return drawShares(block);
  const text = drawText(block, twin, pattern);
  if (pattern?.test(asPair(block)) && !pattern.test(block.text) && !pattern.test(block.label)) {
    text.replaceChildren(el("mark", ...text.childNodes));
  }
  if (block.style === "folded") {
    const open = Boolean(pattern?.test(block.text) || pattern?.test(block.tail ?? ""));
    return el("details.block.folded", { open }, el("summary", block.label), text);
  }
  const cut = block.cut && el("span.ending.cut", block.cut);
  const label = el("div.label", block.style === "set" && "sets ", el("span", block.label), cut);
  return el(`div.block.${block.style}`, label, text);
}

function drawGroup(block) {
  if (block.turn) return el("div.blocks.turn", el("span.number", { title: "Step of the trace" }, `${block.turn}`));
  return block.chat !== undefined && el("div.blocks.chat", el("div.label", block.chat));
}

/** `context` has the `images`, those `shown` so far, and the `pattern` to mark. `others` are the other run's blocks. */
function drawBlocks(blocks, context, others = []) {
  const root = el("div.blocks");
  const unpaired = [...others];
  let [group, node] = [undefined, root];
  for (const block of blocks) {
    if ((block.turn ?? block.chat) !== group) {
      [group, node] = [block.turn ?? block.chat, drawGroup(block) || root];
      if (node !== root) root.append(node);
    }
    if (block.style === "media") {
      if (!node.lastChild?.classList.contains("gallery")) node.append(el("div.gallery"));
      node.lastChild.append(drawMedia(block, context));
      continue;
    }
    const at = unpaired.findIndex((other) => other.label === block.label && other.style === block.style);
    node.append(drawBlock(block, at < 0 ? null : unpaired.splice(at, 1)[0], context.pattern));
  }
  return root;
}

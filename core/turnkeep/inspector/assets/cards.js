// Elements for messages. Text only ever becomes text nodes.

const FIRST_CHARS = 6000;
const PREVIEW_CHARS = 200;
const PAGE_ITEMS = 80;

const figure = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const range = (start, stop) => Array.from({ length: stop - start }, (_, at) => start + at);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function button(className, label, onclick) {
  return Object.assign(element("button", className, label), { onclick });
}

/** A disclosure whose content is made when it first opens. */
function disclosure(className, summary, content) {
  const details = element("details", className, element("summary", "", ...summary));
  details.addEventListener("toggle", () => details.append(...content()), { once: true });
  return details;
}

/** The items from `start` on, a page of them, with buttons that bring in those around. */
function paged(items, start, make) {
  const made = (from, to) => items.slice(from, to).flatMap((item, at) => make(item, from + at, !at));
  function more(from, to, side) {
    if (from >= to) return [];
    const control = button("more", `${figure(to - from)} ${side}`, () => {
      const cut = side === "earlier" ? Math.max(from, to - PAGE_ITEMS) : from + PAGE_ITEMS;
      const [page, rest] = side === "earlier"
        ? [made(cut, to), more(from, cut, side)]
        : [made(from, cut), more(cut, to, side)];
      const scroller = control.closest(".scroll");
      control.replaceWith(...(side === "earlier" ? [...rest, ...page] : [...page, ...rest]));
      (rest[0] ?? scroller).focus({ preventScroll: true });
    });
    return [control];
  }
  const stop = start + PAGE_ITEMS;
  return [...more(0, start, "earlier"), ...made(start, stop), ...more(stop, items.length, "later")];
}

/** The text, with what `pattern` matches put through `wrap`. */
function marked(text, pattern, wrap = (match) => element("mark", "", match)) {
  const pieces = document.createDocumentFragment();
  let from = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    pieces.append(text.slice(from, match.index), wrap(match[0]));
    from = match.index + match[0].length;
  }
  pieces.append(text.slice(from));
  return pieces;
}

function blockElements(card, decorate = (text) => text) {
  return card.blocks.map(([kind, text, name]) => {
    const body = element("span", "content", decorate(text.slice(0, FIRST_CHARS)));
    const block = element("div", `block ${kind}`, name && element("b", "", name), body);
    block.dir = "auto";
    if (text.length > FIRST_CHARS) {
      block.append(button("link rest", `Show all ${figure(text.length)} characters`, (event) => {
        body.replaceChildren(decorate(text));
        event.target.remove();
      }));
    }
    return block;
  });
}

const tag = (label) => element("span", `tag ${label.replaceAll(" ", "-")}`, label);

/** One line for a message of the transcript, which opens to all of it. */
function rowElement(index, { note, pattern, actions = () => [] } = {}) {
  const card = cards[index];
  const text = plainText(card);
  const from = pattern ? Math.max(0, text.search(pattern) - 24) : 0;
  const preview = (from ? "…" : "") + text.slice(from, from + PREVIEW_CHARS);
  const isCode = card.role === "tool" || card.blocks[0]?.[0] === "call";
  const summary = [
    element("span", "ref", card.ref),
    element("span", "role", card.role),
    element("bdi", isCode ? "preview code" : "preview", marked(preview, pattern)),
    card.failed && tag("error"),
    note && tag(note),
    element("span", "tokens", figure(card.tokens)),
  ];
  const row = disclosure(`row ${card.role}`, summary, () => [
    element("div", "whole", ...blockElements(card, (each) => marked(each, pattern)), ...actions()),
  ]);
  row.dataset.index = index;
  return row;
}

/** A message as the model got it. One that was changed opens to its originals. */
function cardElement(card, { note, reveal }) {
  const isDigest = card.change === "digest";
  const label = isDigest ? "" : card.change || note;
  const heading = element("div", "heading",
    element("span", "role", isDigest ? "digest" : card.role),
    card.name && element("bdi", "name", card.name),
    isDigest && element("span", "name", card.joined ? "opens the next user message" : "sent as a user message"),
    card.failed && tag("error"),
    label && tag(label),
    element("span", "ref", card.ref),
    element("span", "tokens", figure(card.tokens)),
  );
  const link = (ref) => button("link", ref, () => reveal(ref.split("-")[0]));
  const body = blockElements(card, (text) => marked(text, isDigest && /^m\d+(-\d+)?/gm, link));
  const made = element("article", `card ${isDigest ? "digest" : card.role}`, heading, ...body);
  if (card.originals) made.append(originalsElement(card));
  return made;
}

function originalsElement({ change, originals: [start, stop] }) {
  const size = counted(storedTokens[stop] - storedTokens[start], "token");
  return change === "digest"
    ? disclosure("originals", [`${counted(stop - start, "original message")} · ${size}`],
        () => paged(range(start, stop), 0, (index) => rowElement(index)))
    : disclosure("originals", [`Original · ${size}`], () => blockElements(cards[start]));
}

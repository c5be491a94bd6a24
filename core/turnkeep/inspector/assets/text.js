// The text of a card, with matches marked. A long text shows an excerpt until it is asked for.

const EXCERPT_CHARS = 600;
const EXCERPT_LINES = 9;
const CHARS_BEFORE_MATCH = 120;
const MOST_MARKS = 500;

const mark = (text) => element("mark", "", text);
const refLink = (ref) => button("link", ref, () => showMessage(indexOfPlace(placesOf(ref)[0])));

function spansOf(matches, wrap, most = Infinity) {
  const spans = [];
  for (const match of matches) {
    if (spans.push({ start: match.index, stop: match.index + match[0].length, wrap }) === most)
      break;
  }
  return spans;
}

/** The text as nodes, with marks for matches and links for refs. A mark wins over a link. */
function decorated(text, card, query) {
  const marks = query ? spansOf(query.matches(text, card), mark, MOST_MARKS) : [];
  const links = isQuoting(card) ? spansOf(text.matchAll(LEADING_REF), refLink) : [];
  const isUnmarked = (link) =>
    !marks.some(({ start, stop }) => start < link.stop && link.start < stop);
  const spans = [...marks, ...links.filter(isUnmarked)].sort(
    (one, other) => one.start - other.start,
  );
  const nodes = spans.flatMap(({ start, stop, wrap }, at) => [
    text.slice(spans[at - 1]?.stop ?? 0, start),
    wrap(text.slice(start, stop)),
  ]);
  return [...nodes, text.slice(spans.at(-1)?.stop ?? 0)];
}

/** The range to show of a text: its start, or else the part with the match. */
function excerptOf(text, match) {
  function from(start) {
    const shown = text
      .slice(start, start + EXCERPT_CHARS)
      .split("\n", EXCERPT_LINES)
      .join("\n");
    const ends =
      shown.length < EXCERPT_CHARS ? [] : [shown.lastIndexOf("\n"), shown.lastIndexOf(" ")];
    const stop = start + (ends.find((end) => end > 0.7 * EXCERPT_CHARS) ?? shown.length);
    const isLittleLeft =
      text.length - stop < EXCERPT_CHARS / 3 && text.slice(stop).split("\n").length < 5;
    return [start, isLittleLeft ? text.length : stop];
  }
  const opening = from(0);
  if (opening[1] === text.length || match < opening[1] - CHARS_BEFORE_MATCH) return opening;
  const lineStart = text.lastIndexOf("\n", match) + 1;
  return from(match - lineStart < EXCERPT_CHARS / 2 ? lineStart : match - CHARS_BEFORE_MATCH);
}

function blockElement(key, [kind, text, name], card, query) {
  const content = element("span", "content");
  const title = name && element("b", "", decorated(name, card, query));
  const block = Object.assign(element("div", `block ${kind}`, title, content), { dir: "auto" });
  const [start, stop] = excerptOf(text, firstMatch(text, card, query));
  const toggle = button("link toggle", "", () => {
    setOpened(key, !opened.has(key));
    draw();
    const match = content.querySelector("mark");
    if (match || !opened.has(key)) scrollWithinPane(match ?? block);
  });

  function draw() {
    const isWhole = opened.has(key);
    fill(content, decorated(isWhole ? text : text.slice(start, stop), card, query));
    content.classList.toggle("cut-before", !isWhole && start > 0);
    content.classList.toggle("cut-after", !isWhole && stop < text.length);
    toggle.textContent = isWhole ? "Show less" : `Show all ${figure(text.length)} characters`;
    toggle.ariaExpanded = isWhole;
  }

  draw();
  if (stop - start < text.length) block.append(toggle);
  return block;
}

const blockElements = (key, card, query) =>
  card.blocks.map((block, at) => blockElement(`${key} block ${at}`, block, card, query));

const markTags = (marks) =>
  marks.map((each) => Object.assign(tag(each), { title: meaningOf(each) }));

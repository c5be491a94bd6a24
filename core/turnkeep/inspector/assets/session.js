// The session's data, and the questions that the page asks of it.

const data = JSON.parse(document.getElementById("data").textContent);
const cards = data.cards;

const steps = data.steps.map(([at, tokens, used, folds, situation, ...splice]) => ({
  at, tokens, used, folds, splice, ...data.situations[situation],
}));

const storedTokens = [0];
for (let index = 0; index < data.length; index++) {
  storedTokens.push(storedTokens[index] + cards[index].tokens);
}

// Each view is stored as a change to the one before. Some are kept whole, to start from.
const KEEP_EVERY = 64;
const keptViews = [];
const spliced = (view, { splice: [head, start, stop, tail] }) =>
  head.concat(view.slice(start, stop), tail);
steps.reduce((before, step, number) => {
  const view = spliced(before, step);
  if (number % KEEP_EVERY === 0) keptViews.push(view);
  return view;
}, []);

const within = (index, [start, stop]) => start <= index && index < stop;

/** A step with its view, and `fate`, which tells what had become of a transcript's message. */
function momentOf(number) {
  const step = steps[number];
  const kept = Math.floor(number / KEEP_EVERY);
  const view = steps.slice(kept * KEEP_EVERY + 1, number + 1).reduce(spliced, keptViews[kept]);
  const digest = view.slice(0, 2).map((each) => cards[each]).find((card) => card.change === "digest");
  const shown = new Map();
  for (const each of view) {
    const card = cards[each];
    if (!card.change) shown.set(each, "");
    else if (card !== digest && card.originals) shown.set(card.originals[0], card.change);
  }

  function fate(index) {
    if (index >= step.at) return "not yet added";
    if (shown.has(index)) {
      const recalled = step.recalled.some((range) => within(index, range));
      return shown.get(index) || (recalled ? "brought back" : "in view");
    }
    if (index < step.start) return "before restart";
    const folded = digest && within(index, digest.originals) && cards[index].role !== "system";
    return folded ? "folded" : "left out";
  }

  return { ...step, number, view, digest, fate, isShown: (index) => shown.has(index) };
}

const plainText = (card) => card.blocks.map(([, text, name]) => (name ? `${name} ${text}` : text)).join(" ");

/** Matches any of the words as typed, in either case. */
const patternOf = (words) =>
  new RegExp(words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "giu");

let searchable;

/** The messages that hold all of the words. */
function search(words) {
  searchable ??= cards.slice(0, data.length).map((card) => `${card.name ?? ""} ${plainText(card)}`);
  const patterns = words.map((word) => patternOf([word]));
  const holds = (index) => (pattern, at) =>
    cards[index].ref === words[at] || searchable[index].search(pattern) >= 0;
  return [...searchable.keys()].filter((index) => patterns.every(holds(index)));
}

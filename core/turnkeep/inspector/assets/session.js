// The session's data, and the questions that the page asks of it.
//
// A step is a call of the model, or the present. A message's card has the number of its index in
// the transcript. The cards after those are changed copies, and what views made up.

const data = JSON.parse(byId("data").textContent);
const { cards, messageCount } = data;

const steps = data.steps.map((values, number) => {
  const fields = Object.fromEntries(data.stepFields.map((name, at) => [name, values[at]]));
  return { ...fields, ...data.situations[fields.situation], number };
});
const present = steps.at(-1);
const callCount = present.call - 1;
const foldSteps = steps.filter((step) => step.folds > (steps[step.number - 1]?.folds ?? 0));
const breakSteps = steps.filter((step) => step.causes.length);

for (const [number, items] of Object.entries(data.profileCards))
  cards[number].items = items.map((item) => data.profile[item]);

const storedTokens = [0];
for (const card of cards.slice(0, messageCount))
  storedTokens.push(storedTokens.at(-1) + card.tokens);

const within = (index, [start, stop]) => start <= index && index < stop;

/** A changed copy goes by its original's index, and any other card by its own number. */
const indexOfCard = (number) => cards[number].original ?? number;

/** The first and the last place in the log that a ref such as m12 or m12-40 names. */
function placesOf(ref) {
  const [, first, last = first] = /^m(\d+)(?:[-–]m?(\d+))?$/i.exec(ref) ?? [];
  return first && [Number(first), Number(last)];
}

const placeOfMessage = (index) => placesOf(cards[index].ref)[0];

/** The index of the first message at or after a place in the log. */
function indexOfPlace(place) {
  let [low, high] = [0, messageCount];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (placeOfMessage(middle) < place) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The indexes of the messages that a ref names. None for other text. */
function messagesOf(ref) {
  const places = placesOf(ref);
  return places ? range(indexOfPlace(places[0]), indexOfPlace(places[1] + 1)) : [];
}

const stepAfter = (index) => steps.find((step) => step.at > index);
const stepThatWrote = (index) => steps.find((step) => step.at === index && step !== present);

// Each view is stored as a change to the one before. Some are kept whole, to start from.
const KEEP_EVERY = 64;
const spliced = (before, { view: [head, start, stop, tail] }) =>
  head.concat(before.slice(start, stop), tail);

function* everyView() {
  let view = [];
  for (const step of steps) yield [step, (view = spliced(view, step))];
}

const isCut = ({ marks = [] }) => marks.includes("shortened") || marks.includes("summarised");

// A step has a recall or a cut if its view is the first of a run to hold that card.
const [keptViews, recallSteps, cutSteps] = [[], [], []];
const lastHeld = new Map();
for (const [step, view] of everyView()) {
  if (step.number % KEEP_EVERY === 0) keptViews.push(view);
  const changed = view.filter((number) => number >= messageCount);
  const fresh = changed.filter((number) => lastHeld.get(number) !== step.number - 1);
  for (const number of changed) lastHeld.set(number, step.number);
  if (fresh.some((number) => cards[number].role === "recalled")) recallSteps.push(step);
  if (fresh.some((number) => isCut(cards[number]))) cutSteps.push(step);
}

/** The first and the last of each run of consecutive steps. */
function stretchesOf(someSteps) {
  const stretches = [];
  for (const step of someSteps) {
    const latest = stretches.at(-1);
    if (latest?.last.number === step.number - 1) latest.last = step;
    else stretches.push({ first: step, last: step });
  }
  return stretches;
}

/** A step with its view, which tells what had become of each message by then. */
class Moment {
  constructor(step) {
    const kept = Math.floor(step.number / KEEP_EVERY);
    this.step = step;
    this.view = steps
      .slice(kept * KEEP_EVERY + 1, step.number + 1)
      .reduce(spliced, keptViews[kept]);
    this.shown = new Map(this.view.map((number) => [indexOfCard(number), cards[number]]));
    const withRole = (role) => [...this.shown.values()].filter((card) => card.role === role);
    this.profile = withRole("profile");
    this.digests = withRole("digest");
    this.recalled = withRole("recalled");
    this.reply = step === present ? null : cards[step.at];
  }

  /** A key of `data.fates`. */
  fate(index) {
    const { at, length, start, cuts } = this.step;
    if (index >= at) return index === at ? "reply" : "later";
    if (this.shown.has(index)) return "shown";
    // Rewinds abandon a message and put it back, in turn.
    const rewinds = data.rewinds[index]?.filter((position) => position < length) ?? [];
    if (rewinds.length % 2) return "abandoned";
    if (index < start) return "restart";
    return data.exceptions[index] ?? cuts.find(([stop]) => index < stop)[1];
  }

  /** Keys of `data.marks`. */
  marks(index) {
    const isExpanded = this.step.expanded.some((span) => within(index, span));
    return [
      ...((this.shown.get(index) ?? cards[index]).marks ?? []),
      this.step.pinned.includes(index) && "pinned",
      this.shown.has(index) && isExpanded && "brought back",
      this.recalled.some((card) => card.quotes?.includes(index)) && "recalled",
    ].filter(Boolean);
  }
}

const meaningOf = (mark) => data.marks[mark] ?? data.otherMark;

const plainText = (card) =>
  card.blocks.map(([, text, name]) => (name ? `${name} ${text}` : text)).join("\n");

// What the model could see at the call before, and can't at this one.

const LOSSES_KEY = "losses";
const MOST_LOSSES_LISTED = 200;
const MOST_CHARS_IN_A_RUN = 400;

const LOSS_TITLES = {
  lost: "Dropped",
  part: "Kept in part",
  whole: "Quoted whole",
};

/** The words that were visible, in runs of "kept" and "lost". Those that were not become "…". */
function runsOf(text, words, was, is) {
  const runs = [];
  for (const [at, { start }] of words.entries()) {
    const state = is(at) ? "kept" : was(at) ? "lost" : "unseen";
    if (runs.at(-1)?.state !== state) runs.push({ state, start: at && start });
  }
  return runs.map(({ state, start }, at) => {
    if (state === "unseen") return "… ";
    const run = text.slice(start, runs[at + 1]?.start);
    const rest = run.length - MOST_CHARS_IN_A_RUN;
    const isLong = rest > MOST_CHARS_IN_A_RUN / 4;
    return [
      element(state === "lost" ? "del" : "span", "", isLong ? run.slice(0, -rest) : run),
      isLong && element("i", "", ` and ${figure(rest)} more characters `),
    ];
  });
}

const lossElement = (ref, speaker, runs) =>
  element("li", "", refLink(ref), " ", element("b", "", speaker), " ", runs.flat());

/** For each message that lost words or its own place: what is left of it, and how to draw that. */
function lossesBetween(before, now) {
  const quoted = [...before.shown.values()].flatMap(quotesIn).flatMap((each) => each.messages);
  const shown = [...before.shown.keys()].filter((index) => index < messageCount);
  return [...new Set([...quoted, ...shown])]
    .filter((index) => now.shown.get(index) !== cards[index])
    .sort((one, other) => one - other)
    .flatMap((index) => {
      const [was, is] = [remainsOf(index, before), remainsOf(index, now)];
      const [card, words] = [cards[index], wordsOfMessage(index)];
      const hasLeft = before.shown.has(index) && !now.shown.has(index);
      if (!hasLeft && !words.some((_, at) => was.has(at) && !is.has(at))) return [];
      const runs = () => runsOf(plainText(card), words, was.has, is.has);
      return { extent: is.extent, draw: () => lossElement(card.ref, card.role, runs()) };
    });
}

function lossSection(title, losses = []) {
  const others = losses.length - MOST_LOSSES_LISTED;
  const rows = losses.slice(0, MOST_LOSSES_LISTED).map((each) => each.draw());
  return (
    losses.length > 0 &&
    element(
      "section",
      "",
      element("h3", "", `${title} · ${figure(losses.length)}`),
      element("ul", "", rows, others > 0 && element("li", "", `and ${figure(others)} more`)),
    )
  );
}

/** A summarizer's prose is no message's, but a new one can lose words too. */
function summaryLosses(before, now) {
  const [old, latest] = [before, now].map((moment) =>
    moment.digests.flatMap(quotesIn).find(({ speaker }) => speaker === "summary"),
  );
  if (!old || old.text === latest?.text) return [];
  const words = wordsIn(old.text);
  const kept = repeatedWords(words, wordsIn(latest?.text ?? ""));
  const runs = runsOf(old.text, words, () => true, (at) => kept[at]);
  return [{ draw: () => lossElement(old.ref, "summary", runs) }];
}

function lossesElement(moment) {
  const isFold = foldSteps.includes(moment.step);
  const title = isFold ? "What this fold took from the view" : "What left the view at this call";
  return disclosure(LOSSES_KEY, "losses", [title], () => {
    const before = new Moment(steps[moment.step.number - 1]);
    const byExtent = Object.groupBy(lossesBetween(before, moment), ({ extent }) => extent);
    const sections = [
      ...Object.entries(LOSS_TITLES).map(([extent, name]) => lossSection(name, byExtent[extent])),
      lossSection("Summary rewritten", summaryLosses(before, moment)),
    ].filter(Boolean);
    const key = sections.length
      ? `Struck words could be seen at ${nameOfStep(before.step)}, and are gone from their message.`
      : "No message lost a word.";
    return [element("p", "reason", key), sections];
  });
}

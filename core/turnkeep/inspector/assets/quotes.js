// Which words of a message a view still holds, in a copy of it or in quotations.

const LEADING_REF = /^m\d+(?:-\d+)?/gm;

// A line with a ref and a speaker, and any lines of an excerpt under it.
const ENTRY = /^(m\d+(?:-\d+)?) ([^\s:]+)(.*(?:\n(?:[|…].*|.*:(?=\n[|…])))*)/gm;

// Calls that are alike share a line: what they have in common, then each with its own ref.
const BEFORE_A_MEMBER = /(?<=[:;]) (?=m\d+(?:[ ;]|$))/;

const LETTERS = String.raw`(?:[\p{L}\p{N}\p{M}]|\\u[\da-f]{4})+`;
const WORD = new RegExp(String.raw`\\[\\nrt]|(${LETTERS}(?:[-_.@'’]${LETTERS})*|\p{So})`, "giu");

const isQuoting = (card) => ["profile", "digest", "recalled"].includes(card.role);

function remembering(make) {
  const known = new Map();
  return (key) => known.get(key) ?? known.set(key, make(key)).get(key);
}

/** Each has its range in the text, and a key that is the same however JSON spells it. */
function wordsIn(text) {
  const unescaped = (_, code) => String.fromCharCode(parseInt(code, 16));
  return [...text.matchAll(WORD)]
    .filter((match) => match[1])
    .map(({ 1: word, index }) => ({
      key: word.replace(/\\u(.{4})/gi, unescaped).toLowerCase(),
      start: index,
      stop: index + word.length,
    }));
}

const wordsOfMessage = remembering((index) => wordsIn(plainText(cards[index])));

/** Of some messages, the calls and results of a tool that the text names. */
function usesOfTool(indexes, text) {
  const isNamed = (tool) => wordsIn(tool).every(({ key }) => text.toLowerCase().includes(key));
  return indexes.filter((index) => {
    const { role, name = "", blocks } = cards[index];
    if (role === "tool") return isNamed(name);
    return blocks.some(([kind, , tool]) => kind === "call" && isNamed(tool));
  });
}

/** A range of refs spans other messages too, and a summary quotes none of them. */
function quotesInEntry(ref, speaker, text) {
  const spanned = speaker === "summary" ? [] : messagesOf(ref);
  if (spanned.length < 2) return [{ text, messages: spanned }];
  const [common, ...members] = text.split(BEFORE_A_MEMBER);
  const callOf = (member) => messagesOf(member.match(LEADING_REF)[0])[0];
  if (!members.length || callOf(members[0]) !== spanned[0])
    return [{ text, messages: usesOfTool(spanned, text) }];
  return members.map((member) => {
    const call = callOf(member);
    const rest = spanned.filter((index) => index >= call);
    const end = rest.findIndex((index, at) => at > 0 && cards[index].role !== "tool");
    const exchange = end < 0 ? rest : rest.slice(0, end);
    return { text: `${common} ${member}`, messages: usesOfTool(exchange, common) };
  });
}

/** The quotations in a card, each with the indexes of the messages that it is from. */
const quotesIn = remembering((card) => {
  if (card.role === "profile")
    return card.items
      .flatMap(({ message, text, context }) => [[message, text], context ?? [null]])
      .filter(([index, text]) => index !== null && text)
      .map(([index, text]) => ({ card, text, messages: [index] }));
  if (!isQuoting(card)) return [];
  return [...plainText(card).matchAll(ENTRY)].flatMap(([, ref, speaker, text]) =>
    quotesInEntry(ref, speaker, text).map((quote) => ({ card, ref, speaker, ...quote })),
  );
});

/** For each of `words`, whether `quoted` repeats it. The longest runs that match are taken. */
function repeatedWords(words, quoted) {
  const places = Map.groupBy(words.keys(), (at) => words[at].key);
  const isRepeated = new Uint8Array(words.length);
  for (let from = 0; from < quoted.length; ) {
    const continues = (at, length) =>
      from + length < quoted.length &&
      words[at + length]?.key === quoted[from + length].key &&
      !isRepeated[at + length];
    let [best, longest, triedTo] = [0, 0, 0];
    for (const at of places.get(quoted[from].key) ?? []) {
      if (at < triedTo) continue; // or a text that repeats itself would take quadratic time
      let length = 0;
      while (continues(at, length)) length++;
      if (length > longest) [best, longest] = [at, length];
      triedTo = at + length;
    }
    isRepeated.fill(1, best, best + longest);
    from += longest || 1;
  }
  return isRepeated;
}

/** `keptWords(index)(text)` tells which of a message's words the text repeats. */
const keptWords = remembering((index) =>
  remembering((text) => repeatedWords(wordsOfMessage(index), wordsIn(text))),
);

const quotesByMessage = (moment) => {
  const quotes = [...moment.shown.values()].filter(isQuoting).flatMap(quotesIn);
  const pairs = quotes.flatMap((quote) => quote.messages.map((index) => ({ ...quote, index })));
  return Map.groupBy(pairs, ({ index }) => index);
};

/** The copy and the quotations that a view has of a message, each as `{ card, text }`. */
function sourcesOf(index, moment) {
  moment.quotes ??= quotesByMessage(moment);
  const copy = moment.shown.get(index);
  const quotes = moment.quotes.get(index) ?? [];
  return copy ? [{ card: copy, text: plainText(copy) }, ...quotes] : quotes;
}

/**
 * What a view holds of a message. `extent` is "whole", "part" or "lost", `has(at)` tells of one
 * word, and `holders` are the cards that hold any.
 */
function remainsOf(index, moment) {
  const sources = sourcesOf(index, moment);
  if (sources[0]?.text === plainText(cards[index]))
    return { extent: "whole", has: () => true, holders: [sources[0].card] };
  const keeping = sources
    .map(({ card, text }) => ({ card, kept: keptWords(index)(text) }))
    .filter(({ kept }) => kept.includes(1));
  const has = (at) => keeping.some(({ kept }) => kept[at]);
  if (!keeping.length) return { extent: "lost", has, holders: [] };
  const extent = wordsOfMessage(index).every((_, at) => has(at)) ? "whole" : "part";
  return { extent, has, holders: keeping.map(({ card }) => card) };
}

// Finds words or a ref, in the transcript and in every view.

const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

// JSON that is quoted in JSON doubles its backslashes.
const ESCAPE = "\\\\{1,4}";
const QUOTES = `"“”„«»`;
const LOOKALIKES = ["'’‘ʼ`´", QUOTES, "-‐‑–—"];

// Punctuation beside a word is passed over. A digest writes `"key": "value"` as `key=value`.
const OPENING = `${QUOTES}'‘’(\\[{¿¡「『`;
const CLOSING = `${QUOTES}'‘’)\\]},.;:!?。、，！？」』`;
const GAP = `(?:=|(?:${ESCAPE}[nrt"]|[\\s${OPENING}${CLOSING}])+)`;
const MORE_THAN_PUNCTUATION = new RegExp(`[^${OPENING}${CLOSING}…]`, "u");
const AROUND_A_WORD = new RegExp(`^[${OPENING}]+|[${CLOSING}…]+$`, "gu");

// In these scripts a word can begin or end at any character.
const UNSPACED = ["Han", "Hira", "Kana", "Hang", "Thai", "Laoo", "Khmr", "Mymr"]
  .map((script) => `\\p{scx=${script}}`)
  .join("");
const LETTER = `(?:(?![${UNSPACED}])[\\p{L}\\p{N}])`;
const IS_LETTER = new RegExp(LETTER, "u");

const unicodeEscapes = (character) =>
  character
    .split("")
    .map((unit) => `${ESCAPE}u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("");

/** Matches a character, or a run of backslashes, however JSON or Unicode may spell it. */
function spellings(character) {
  const forms = [literal(character)];
  if (character.startsWith("\\")) forms.push(literal(character + character));
  else if (`"/`.includes(character)) forms.push(ESCAPE + character);
  else if (!/\w/.test(character)) {
    const cases = [character.toLowerCase(), character.toUpperCase()];
    forms.push(literal(character.normalize("NFD")), ...cases.map(unicodeEscapes));
  }
  return `(?:${[...new Set(forms)].join("|")})`;
}

const anyLookalike = (character) =>
  [...(LOOKALIKES.find((kind) => kind.includes(character)) ?? [character])].map(spellings);

const sourceOf = (word) =>
  word
    .match(/\\+|./gsu)
    .map((character) => `(?:${anyLookalike(character).join("|")})`)
    .join("");

/** Matches the words in a row, and not inside a longer word or number. */
function wholeSourceOf(words) {
  const characters = [...words.join("")];
  const [first, last] = [characters[0], characters.at(-1)];
  const before = [
    `(?=${sourceOf(words[0])})`, // first, because looking behind every character is slow
    IS_LETTER.test(first) && `(?:(?<!${LETTER})|(?<=\\\\[nrt]|\\\\u[\\da-f]{4}|\\dT))`,
    /\d/.test(first) && "(?<!\\d\\.)",
  ];
  const after = [
    IS_LETTER.test(last) && `(?:(?!${LETTER})|(?=T\\d\\d:))`, // as in 2025-06-09T07:15
    /\d/.test(last) && "(?!\\.\\d*[1-9])",
  ];
  return [...before, words.map(sourceOf).join(GAP), ...after].filter(Boolean).join("");
}

const patternOf = (source) => new RegExp(source, "giu");

/** Text that is only punctuation is sought as it stands. */
function wordsOfQuery(text) {
  const words = text
    .normalize("NFC")
    .split(/\s+|(?<=[\p{L}\p{N}])=(?=[\p{L}\p{N}])/u)
    .filter((word) => MORE_THAN_PUNCTUATION.test(word))
    .map((word) => word.replace(AROUND_A_WORD, ""));
  return words.length ? words : [text];
}

/** Where the query first occurs in a text of this card. -1 if it does not. */
const firstMatch = (text, card, query) => query?.matches(text, card).next().value?.index ?? -1;

const searchableText = remembering((card) => `${card.name ?? ""}\n${plainText(card)}`);

/**
 * What was searched for: the cards that hold it, and the steps that could see it.
 *
 * `remains(index, moment)` tells what a view holds of it in one message, as `remainsOf` does.
 * `verdict(moment)` tells it for the whole view, where the extent may also be "later" or "unsaid".
 */
class Query {
  /** `holds(card)` tells whether a card holds it. */
  findWith(holds) {
    this.holders = new Set(cards.filter(holds));
    this.messages = range(0, messageCount).filter((index) => this.isIn(cards[index]));
    const held = cards.map((card) => this.isIn(card));
    this.steps = [];
    for (const [step, view] of everyView())
      if (view.some((number) => held[number])) this.steps.push(step);
  }

  isIn(card) {
    return this.holders.has(card);
  }

  /** The verdict on a view that does not hold all of it. */
  shortfall(moment) {
    const said = this.messages.filter((index) => index < moment.step.at);
    const holders = new Set(said.flatMap((index) => this.remains(index, moment).holders));
    if (holders.size) return { extent: "part", holders: [...holders] };
    const wasThere = said.length || this.steps[0]?.number < moment.step.number;
    return { extent: wasThere ? "lost" : "later", holders: [] };
  }
}

/** Finds a phrase. If nothing has it, finds what comes near, and `nearness` says how. */
class WordQuery extends Query {
  constructor(text) {
    super();
    const words = wordsOfQuery(text);
    const eachWord = words.map((word) => wholeSourceOf([word]));
    if (this.#find([wholeSourceOf(words)])) return;
    if (this.#find([words.map(sourceOf).join(GAP)])) this.nearness = "inside a longer word";
    else if (words.length > 1 && this.#find(eachWord)) this.nearness = "apart";
  }

  /** Where it occurs in one of a card's texts. */
  *matches(text, card) {
    if (this.isIn(card)) yield* text.matchAll(this.pattern);
  }

  remains(index, moment) {
    const holding = sourcesOf(index, moment).filter(
      ({ card, text }) => this.isIn(card) && (!isQuoting(card) || this.#isAllIn(text)),
    );
    if (holding.length) return { extent: "whole", holders: holding.map(({ card }) => card) };
    const { has, holders } = remainsOf(index, moment);
    const matches = holders.length ? [...plainText(cards[index]).matchAll(this.pattern)] : [];
    const isSought = ({ start, stop }) =>
      matches.some((match) => match.index < stop && start < match.index + match[0].length);
    const isPartKept =
      matches.length && wordsOfMessage(index).some((word, at) => has(at) && isSought(word));
    return isPartKept ? { extent: "part", holders } : { extent: "lost", holders: [] };
  }

  verdict(moment) {
    if (this.nearness || !this.holders.size) return { extent: "unsaid", holders: [] };
    const holders = [...moment.shown.values()].filter((card) => this.isIn(card));
    return holders.length ? { extent: "whole", holders } : this.shortfall(moment);
  }

  /** Seeks all of the sources within one message, or one line of quotations. */
  #find(sources) {
    this.patterns = sources.map(patternOf);
    this.pattern = patternOf(sources.join("|"));
    this.findWith((card) => {
      const text = searchableText(card);
      const byLine = sources.length > 1 && isQuoting(card);
      return byLine ? text.split("\n").some((line) => this.#isAllIn(line)) : this.#isAllIn(text);
    });
    return this.holders.size > 0;
  }

  #isAllIn(text) {
    return this.patterns.every((pattern) => text.search(pattern) >= 0);
  }
}

/** Finds the messages that a ref names, and the quotations that keep any of their words. */
class RefQuery extends Query {
  constructor(indexes) {
    super();
    this.indexes = new Set(indexes);
    const refs = new Set(indexes.map((index) => cards[index].ref));
    this.findWith((card) => (isQuoting(card) ? this.#quotesIn(card).length : refs.has(card.ref)));
  }

  *matches(text, card) {
    const sources = this.#quotesIn(card).map((quote) =>
      quote.ref ? `^${quote.ref}(?= )` : literal(quote.text),
    );
    if (sources.length) yield* text.matchAll(new RegExp(sources.join("|"), "gm"));
  }

  remains(index, moment) {
    return remainsOf(index, moment);
  }

  verdict(moment) {
    const remains = this.messages.map((index) => remainsOf(index, moment));
    if (remains.some(({ extent }) => extent !== "whole")) return this.shortfall(moment);
    return { extent: "whole", holders: [...new Set(remains.flatMap(({ holders }) => holders))] };
  }

  #quotesIn(card) {
    return quotesIn(card).filter(({ text, messages }) =>
      messages.some((index) => this.indexes.has(index) && keptWords(index)(text).includes(1)),
    );
  }
}

/** Text that looks like a ref but names no message is taken as words. */
function queryFor(text) {
  const indexes = messagesOf(text);
  return indexes.length ? new RefQuery(indexes) : new WordQuery(text);
}

// The right pane: the view, as the model got it.

/** One digest takes the place of another, and a changed copy that of its original. */
function viewKey(number) {
  if (number === LOSSES_KEY) return LOSSES_KEY;
  return cards[number].covers ? `digest ${cards[number].covers[0]}` : indexOfCard(number);
}

const viewList = new PagedList(byId("view"), { keyOf: viewKey });

/** The speaker's or the tool's name, or how a card is sent that is no message of its own. */
function nameElement(card, query) {
  if (!isQuoting(card) && !card.joined)
    return card.name && element("bdi", "name", decorated(card.name, card, query));
  const form = card.joined ? `part of the ${card.joined} message` : "a user message";
  return element("span", "name", `sent as ${form}`);
}

function originalElement(key, card, query) {
  const original = cards[card.original];
  const summary = [`Original · ${counted(original.tokens, "token")}`];
  return disclosure(key, "originals", summary, () => blockElements(key, original, query));
}

/** The profile's own text has no refs. */
function sourcesElement(card) {
  const refs = new Set(quotesIn(card).map(({ messages: [index] }) => cards[index].ref));
  const links = [...refs].flatMap((ref) => [" ", refLink(ref)]);
  return refs.size > 0 && element("p", "reason", "From", links);
}

function cardElement(number, moment, query) {
  const [card, key] = [cards[number], `card ${viewKey(number)}`];
  const marks = moment.marks(indexOfCard(number));
  const heading = element(
    "div",
    "heading",
    element("span", "role", card.role),
    nameElement(card, query),
    markTags(marks),
    element("span", "ref", card.ref && refLink(card.ref)),
    tokensElement(card),
  );
  return element(
    "article",
    `card ${card.role}`,
    heading,
    blockElements(key, card, query),
    card.marks && element("p", "reason", card.marks.map(meaningOf).join(" ")),
    card.original !== undefined && card.marks && originalElement(`${key} original`, card, query),
    card.items && sourcesElement(card),
  );
}

function cacheLine(step) {
  const words = step.causes.length
    ? `The cache broke here. ${causesOf(step)}`
    : `Cacheable: ${counted(step.cached_tokens, "token")} above, as in the call before`;
  return element("p", "cache-line", words);
}

function showView(moment, query) {
  const { step, view } = moment;
  const hasChanged = step.causes.length > 0 || (step.number > 0 && foldSteps.includes(step));
  const hasCacheLine = step.cached_cards > 0 || step.causes.length > 0;
  const lead = hasChanged ? [LOSSES_KEY] : [];
  viewList.show([...lead, ...view], (item, at) => {
    if (item === LOSSES_KEY) return [lossesElement(moment)];
    const endsCache = hasCacheLine && at - lead.length === step.cached_cards;
    return [endsCache && cacheLine(step), cardElement(item, moment, query)];
  });
  if (!view.length)
    fill(byId("view"), notice(step.error ? `No view: ${step.error}.` : "The view is empty."));
  byId("view-title").textContent = step === present ? "What the model sees" : "What the model saw";
  byId("view-count").textContent =
    `${counted(step.messages, "message")} · ${counted(step.tokens, "token")}`;
  byId("remade").hidden = !step.remade;
}

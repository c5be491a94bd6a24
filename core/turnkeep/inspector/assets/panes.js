// The two panes: the transcript or what a search found in it, and the view.

const byId = (id) => document.getElementById(id);
const notice = (text) => element("p", "notice", text);

const SECTIONS = {
  "in view": "In the view",
  folded: "Folded into the digest",
  "left out": "Left out of the view",
  "before restart": "Before a restart",
};

/** The transcript up to the moment, at its end or around the message at `focus`. */
function showTranscript(moment, actionsFor, focus) {
  const section = (index) => (moment.isShown(index) ? "in view" : moment.fate(index));

  function heading(index) {
    let [start, stop] = [index, index];
    while (start > 0 && section(start - 1) === section(index)) start--;
    while (stop < moment.at && section(stop) === section(index)) stop++;
    const size = `${counted(stop - start, "message")} · ${counted(storedTokens[stop] - storedTokens[start], "token")}`;
    const made = element("h3", "", SECTIONS[section(index)], element("span", "", size));
    made.dataset.section = section(index);
    return made;
  }

  function row(index, _, opensPage) {
    const fate = moment.fate(index);
    const made = rowElement(index, { note: !(fate in SECTIONS) && fate, actions: actionsFor(index) });
    made.dataset.section = section(index);
    return opensPage || section(index - 1) !== section(index) ? [heading(index), made] : made;
  }

  const pane = byId("transcript");
  const start = Math.max(0, Math.min(moment.at - PAGE_ITEMS, (focus ?? Infinity) - PAGE_ITEMS / 2));
  pane.replaceChildren(...paged(range(0, moment.at), start, row));
  if (!moment.at) pane.append(notice("No messages yet."));
  pane.scrollTop = pane.scrollHeight;
  byId("transcript-count").textContent =
    `${counted(moment.at, "message")} · ${counted(storedTokens[moment.at], "token")}`;
  if (focus !== undefined) {
    const found = pane.querySelector(`[data-index="${focus}"]`);
    found.open = true;
    found.scrollIntoView({ block: "center" });
    found.firstChild.focus();
  }
}

function showMatches(moment, actionsFor, { words, found }) {
  const pattern = patternOf(words);
  const row = (index) => rowElement(index, { note: moment.fate(index), pattern, actions: actionsFor(index) });
  const pane = byId("transcript");
  pane.replaceChildren(...paged(found, 0, row));
  if (!found.length) pane.append(notice("No message holds all of these words."));
  pane.scrollTop = 0;
  byId("transcript-count").textContent = `${figure(found.length)} of ${counted(data.length, "message")} match`;
}

/** A long view shows its opening, where the digest is, and its end. */
function showView(moment, reveal) {
  const card = (number) => {
    const recalled = number < data.length && moment.fate(number) === "brought back";
    return cardElement(cards[number], { note: recalled && "brought back", reveal });
  };
  const [opening, rest] = [moment.view.slice(0, 3), moment.view.slice(3)];
  const pane = byId("view");
  pane.replaceChildren(...opening.map(card), ...paged(rest, Math.max(0, rest.length - PAGE_ITEMS), card));
  if (moment.error) pane.append(notice(`No view: ${moment.error}.`));
  else if (!moment.view.length) pane.append(notice("The view is empty."));
  const messages = moment.view.length - (moment.digest?.joined ? 1 : 0);
  byId("view-count").textContent = `${counted(messages, "message")} · ${counted(moment.tokens, "token")}`;
}

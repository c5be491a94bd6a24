// The page's state, and the controls that change it.

const [slider, searchBox] = [byId("slider"), byId("search")];

let moment;
let query = null;
let listsMatches = false;
let lastMatch = -1;
let linkTimer;

const previousOf = (some) => some.findLast((step) => step.number < moment.step.number);
const nextOf = (some) => some.find((step) => step.number > moment.step.number);

const targets = {
  previous: () => steps[moment.step.number - 1],
  next: () => steps[moment.step.number + 1],
  "previous-fold": () => previousOf(foldSteps),
  "next-fold": () => nextOf(foldSteps),
  "previous-break": () => previousOf(breakSteps),
  "next-break": () => nextOf(breakSteps),
};

function draw() {
  showLimits(moment);
  showPosition(moment);
  showAnswer(moment, query);
  showProfile(moment);
  showLeftPane();
  showView(moment, query);
  for (const [id, target] of Object.entries(targets)) byId(id).ariaDisabled = !target();
}

function showLeftPane() {
  if (listsMatches) showMatches(moment, query);
  else showTranscript(moment, query);
  document.body.classList.toggle("matching", listsMatches);
  byId("left-list").hidden = !query;
  byId("left-list").textContent = listsMatches ? "All messages" : "Matches";
}

function goTo(step) {
  if (!step || step === moment?.step) return;
  byId("bad-link").hidden = true;
  [moment, lastMatch] = [new Moment(step), -1];
  draw();
  // Browsers refuse many changes of the address in a row, as from dragging the slider.
  clearTimeout(linkTimer);
  linkTimer = setTimeout(writeLink, 100);
}

/** A call goes by the ref of its reply, which stays the same as the session grows. */
function writeLink() {
  if (moment.reply || location.hash)
    history.replaceState(null, "", `#${moment.reply?.ref ?? "now"}`);
}

function followLink() {
  const name = location.hash.slice(1);
  const [index] = messagesOf(name);
  const named = name && name !== "now" ? stepThatWrote(index) : present;
  goTo(named ?? stepAfter(index) ?? present);
  const shown = moment.reply ? "the first call after that message" : "the latest view";
  byId("bad-link").textContent = `The link #${name} names no call, so this is ${shown}.`;
  byId("bad-link").hidden = Boolean(named);
  if (!named) clearTimeout(linkTimer); // the address stays as it was given
}

/** On a narrow screen, one pane shows at a time. */
function choosePane(name) {
  document.body.dataset.pane = name;
  for (const tab of document.querySelectorAll(".tabs button"))
    tab.ariaPressed = tab.dataset.pane === name;
}

/** On a narrow screen, the panes begin below the first screenful. The answer stays in sight. */
function showPane(name) {
  choosePane(name);
  const [tabs, transport] = [".tabs", ".transport"].map((each) => document.querySelector(each));
  if (!tabs.checkVisibility()) return;
  searchBox.blur(); // or the keyboard would cover the pane
  const top = query || byId("profile").open ? tabs : transport;
  scrollBy(0, top.getBoundingClientRect().top - byId("answer").offsetHeight - 8);
}

function search(newQuery) {
  [query, listsMatches, lastMatch] = [newQuery, Boolean(newQuery), -1];
  showStretches(query);
  draw();
  if (!query) return;
  matchList.toStart();
  revealMatch(0);
}

/** Returns whether the view has any. */
function revealMatch(count) {
  const holders = new Set(query.verdict(moment).holders);
  const numbers = moment.view.filter((number) => holders.has(cards[number]));
  if (numbers.length) viewList.reveal(viewKey(numbers[count % numbers.length]));
  return numbers.length > 0;
}

/** Shows the next match in the view, or if there is none, the messages that were found. */
function showMatchInPane() {
  if (query) showPane(revealMatch(++lastMatch) ? "view" : "transcript");
}

/** Opens a message in the transcript. The search stays. */
function showMessage(index) {
  opened.add(rowKey(index));
  if (index > moment.step.at) goTo(stepAfter(index));
  listsMatches = false;
  showLeftPane();
  showPane("transcript");
  transcriptList.reveal(index)?.firstChild.focus({ preventScroll: true });
}

/** Goes to a step, and there to a message or else to the digest that stands for it. */
function showInView(step, index) {
  goTo(step);
  showPane("view");
  if (!listsMatches) transcriptList.reveal(index);
  const digest = moment.view.find((number) => within(index, cards[number].covers ?? []));
  viewList.reveal(moment.shown.has(index) || !digest ? index : viewKey(digest));
  byId("view").focus({ preventScroll: true });
}

function showStep(step) {
  goTo(step);
  showPane("view");
  viewList.toStart();
}

function showFold(step) {
  if (!step) return;
  opened.add(LOSSES_KEY);
  showStep(step);
}

/** Goes to the first card that a provider could not have cached. */
function showBreak(step) {
  if (!step) return;
  showStep(step);
  const first = moment.view[step.cached_cards];
  if (first !== undefined) viewList.reveal(viewKey(first));
  const line = byId("view").querySelector(".cache-line");
  if (line) scrollWithinPane(line);
}

// Not every call has a step: those inside a very large batch are passed over.
const stepFrom = (call) => steps.find((step) => step.call >= call) ?? present;

slider.max = present.call;
slider.style.setProperty("--columns", present.call);
slider.oninput = () => {
  const call = slider.valueAsNumber;
  goTo(call === moment.step.call - 1 ? targets.previous() : stepFrom(call));
  slider.value = moment.step.call;
};

byId("chart").onpointerdown = byId("chart").onpointermove = (event) => {
  if (event.buttons !== 1) return;
  const { left, width } = byId("chart").getBoundingClientRect();
  goTo(stepFrom((present.call * (event.clientX - left)) / width));
};

for (const id of ["previous", "next"]) byId(id).onclick = () => goTo(targets[id]());
for (const id of ["previous-fold", "next-fold"]) byId(id).onclick = () => showFold(targets[id]());
for (const id of ["previous-break", "next-break"])
  byId(id).onclick = () => showBreak(targets[id]());

byId("profile").ontoggle = () => showProfile(moment);
byId("left-list").onclick = () => {
  listsMatches = !listsMatches;
  showLeftPane();
};

const leftList = () => (listsMatches ? matchList : transcriptList);
byId("transcript-start").onclick = () => leftList().toStart();
byId("transcript-end").onclick = () => leftList().toEnd();
byId("view-start").onclick = () => viewList.toStart();
byId("view-end").onclick = () => viewList.toEnd();

for (const tab of document.querySelectorAll(".tabs button"))
  tab.onclick = () => choosePane(tab.dataset.pane);

for (const link of document.querySelectorAll(".skip")) {
  link.onclick = (event) => {
    event.preventDefault(); // the address keeps its call
    choosePane(link.hash.slice(1));
    (link.hash === "#view" ? viewList : leftList()).scroller.focus();
  };
}

searchBox.oninput = () => {
  const text = searchBox.value.trim();
  choosePane("transcript");
  search(text ? queryFor(text) : null);
};
searchBox.onkeydown = (event) => {
  if (event.key === "Enter") showMatchInPane();
};

document.onkeydown = (event) => {
  const settings = byId("settings").parentElement;
  if (event.key === "Escape" && settings.open) {
    settings.open = false;
    settings.firstChild.focus();
  }
  if (event.target === searchBox || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    searchBox.focus();
    searchBox.select();
  }
};

onhashchange = followLink;

for (const each of document.querySelectorAll(".to-fold, #digest-key"))
  each.hidden = !foldSteps.length;
for (const each of document.querySelectorAll(".to-break")) each.hidden = !breakSteps.length;
showBands("breaks", "Cache break", breakSteps);
showBands("recalls", "Recall", recallSteps);
showBands("cuts", "Cut", cutSteps);
showStretches(null);
choosePane("view");
followLink();

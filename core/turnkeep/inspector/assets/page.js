// The controls, and the figures above the panes.

const slider = byId("slider");
const searchBox = byId("search");
const foldSteps = [...steps.keys()].filter((number) => steps[number].folds > (steps[number - 1]?.folds ?? 0));
const percent = (part, whole) => `${Math.min(100, (100 * part) / Math.max(1, whole))}%`;
const terms = (pairs) => pairs.flatMap(([term, value]) => [element("dt", "", term), element("dd", "", `${value}`)]);

let moment;
let query = null;

function showBudget() {
  const { used, limit, unit, folds_past: foldsPast, digest, tokens } = moment;
  byId("used").textContent = figure(used);
  byId("limit").textContent = `of ${figure(limit)} ${unit}`;
  Object.assign(byId("gauge"), { ariaValueNow: used, ariaValueMax: limit });
  const digestPart = digest ? (used * digest.tokens) / tokens : 0;
  byId("gauge-digest").style.width = percent(digestPart, limit);
  byId("gauge-rest").style.width = percent(used - digestPart, limit);
  byId("gauge-fold").hidden = foldsPast === null;
  byId("gauge-fold").style.left = percent(foldsPast, limit);
  const folding = foldsPast === null ? [] : [
    ["Folds past", `${figure(foldsPast)} ${unit}`],
    ["Folds so far", figure(moment.folds)],
  ];
  const stored = storedTokens[moment.at];
  const share = stored ? `${(tokens / stored).toLocaleString("en", { style: "percent", maximumSignificantDigits: 2 })}` : "–";
  byId("totals").replaceChildren(...terms([...folding, ["View ÷ transcript", share]]));
  byId("settings").replaceChildren(...terms(moment.settings.map(([name, value]) => [name, value ?? "–"])));
}

function showPosition() {
  const { at, number } = moment;
  const batch = at - (steps[number - 1]?.at ?? 0);
  const remarks = [
    foldSteps.includes(number) && tag("folded"),
    batch > 1 && element("span", "", ` · the last ${figure(batch)} were added at once`),
  ];
  byId("position").replaceChildren("After message ", element("strong", "", figure(at)), ` of ${figure(data.length)} `, ...remarks.filter(Boolean));
  slider.value = at;
  slider.ariaValueText = `Message ${at} of ${data.length}`;
  byId("cursor").style.left = percent(at, data.length);
  for (const [id, target] of Object.entries(targets)) byId(id).ariaDisabled = target() === undefined;
}

const actionsFor = (index) => () => [
  button("link action", "Go to this turn", () => {
    goTo(stepFrom(index + 1));
    slider.focus();
  }),
];

function showLeftPane() {
  if (query) showMatches(moment, actionsFor, query);
  else showTranscript(moment, actionsFor);
}

/** On a narrow screen, one pane shows at a time. */
function choosePane(name) {
  document.body.dataset.pane = name;
  for (const tab of document.querySelectorAll(".tabs button")) tab.ariaPressed = tab.dataset.pane === name;
}

function reveal(ref) {
  const index = cards.findIndex((card) => card.ref === ref);
  if (index < 0 || index >= moment.at) return;
  [searchBox.value, query] = ["", null];
  choosePane("transcript");
  showTranscript(moment, actionsFor, index);
}

function goTo(number) {
  if (number === undefined) return;
  moment = momentOf(number);
  showBudget();
  showPosition();
  showLeftPane();
  showView(moment, reveal);
}

// Not every count of messages has a step: the inside of a large batch is passed over.
const stepFrom = (at) => steps.findIndex((step) => step.at >= Math.min(at, data.length));
const stepUpTo = (at) => steps.findLastIndex((step) => step.at <= at);

const targets = {
  previous: () => (moment.number > 0 ? moment.number - 1 : undefined),
  next: () => (moment.number < steps.length - 1 ? moment.number + 1 : undefined),
  "previous-fold": () => foldSteps.findLast((number) => number < moment.number),
  "next-fold": () => foldSteps.find((number) => number > moment.number),
};
for (const [id, target] of Object.entries(targets)) byId(id).onclick = () => goTo(target());

slider.max = data.length;
slider.oninput = () => {
  const at = slider.valueAsNumber;
  goTo(at === moment.at - 1 ? stepUpTo(at) : stepFrom(at));
};

byId("chart").onpointerdown = byId("chart").onpointermove = (event) => {
  if (event.buttons !== 1) return;
  const { left, width } = byId("chart").getBoundingClientRect();
  goTo(stepFrom(Math.round((data.length * (event.clientX - left)) / width)));
};

searchBox.oninput = () => {
  const words = searchBox.value.split(/\s+/).filter(Boolean);
  query = words.length ? { words, found: search(words) } : null;
  choosePane("transcript");
  showLeftPane();
};

document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === searchBox || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  searchBox.select();
  searchBox.focus();
};

for (const tab of document.querySelectorAll(".tabs button")) {
  tab.onclick = () => {
    choosePane(tab.dataset.pane);
    showLeftPane();
  };
}

for (const each of document.querySelectorAll(".to-fold, #digest-key")) each.hidden = !foldSteps.length;
choosePane("view");
goTo(steps.length - 1);

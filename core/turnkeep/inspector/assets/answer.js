// Answers "could the model see this?", for the call in hand and for all the others.

const MOST_STRETCHES_NAMED = 6;

const hasHiddenText = cards.some(({ marks = [] }) =>
  marks.some((mark) => mark === "erased" || mark === "redacted"),
);

/** Where in the view the query is, in words. */
function placesInView(holders) {
  const refs = holders
    .filter((card) => !isQuoting(card))
    .map((card) => card.ref || "a placeholder");
  const has = (role) => holders.some((card) => card.role === role);
  const places = [
    has("profile") && "the profile",
    has("digest") && "the digest",
    has("recalled") && "a recalled passage",
    ...(refs.length > 3 ? [counted(refs.length, "message")] : refs),
  ];
  return new Intl.ListFormat("en").format(places.filter(Boolean));
}

function stepButton(className, label, step) {
  return button(className, label, () => {
    goTo(step);
    byId("slider").focus({ preventScroll: true });
    showMatchInPane();
  });
}

function stretchesElement(query, moment) {
  if (!query.steps.length) return element("p", "stretches", "No view held it.");
  const stretches = stretchesOf(query.steps).map((stretch) =>
    stepButton("stretch", nameOfStretch(stretch), stretch.first),
  );
  const seenAt = (words, className, step) =>
    element("p", "", words, stepButton(className, nameOfStep(step), step));
  const last = query.steps.at(-1);
  const previous = query.steps.findLast((step) => step.number <= moment.step.number);
  const isBetween = previous && previous !== moment.step && previous !== last;
  const all = [`Visible in ${figure(stretches.length)} stretches`];
  return element(
    "div",
    "stretches",
    isBetween && seenAt("Before this, at ", "previous-seen", previous),
    last !== present && seenAt("Last seen at ", "last-seen", last),
    stretches.length > MOST_STRETCHES_NAMED
      ? disclosure("stretches", "", all, () => stretches)
      : element("p", "", "Visible at calls ", stretches),
  );
}

function verdictWords({ extent, holders }, step, query) {
  const [can, cannot] = step === present ? ["can", "can't"] : ["could", "could not"];
  const where = `${whenOf(step)}, in ${placesInView(holders)}`;
  const near = query.nearness ? ` The words occur only ${query.nearness}.` : "";
  const unsearched = hasHiddenText ? " Erased or redacted text can't be searched." : "";
  return {
    whole: ["Yes", `The model ${can} see all of this ${where}.`],
    part: ["In part", `The model ${can} see only some of this ${where}.`],
    lost: ["Lost", `It came earlier, but the model ${cannot} see it ${whenOf(step)}.`],
    later: ["Not yet", `It came only after ${nameOfStep(step)}.`],
    unsaid: ["Never said", `No message or view has this.${near}${unsearched}`],
  }[extent];
}

function showAnswer(moment, query) {
  byId("answer").hidden = !query;
  if (!query) return;
  const verdict = query.verdict(moment);
  const [word, sentence] = verdictWords(verdict, moment.step, query);
  const caution = moment.step.remade && " But text has since been erased from this view.";
  const searchAsText = () => search(new WordQuery(searchBox.value.trim()));
  const count = verdict.holders.length;
  byId("answer").dataset.extent = verdict.extent;
  fill(
    byId("answer"),
    element("p", "verdict", element("strong", "", word), ` ${sentence}`, caution),
    count > 0 && button("", count > 1 ? "Next match" : "Show", showMatchInPane),
    query instanceof RefQuery && button("", "Search as text", searchAsText),
    verdict.extent !== "unsaid" && stretchesElement(query, moment),
  );
}

function showStretches(query) {
  const seen = query && !query.nearness ? query.steps : [];
  showBands("seen", "Words visible", seen);
}

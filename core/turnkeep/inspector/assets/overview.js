// Above the panes: the limits, the chart's cursor, and which call this is.

const nameOfStep = (step) => (step === present ? "the next call" : `call ${figure(step.call)}`);
const whenOf = (step) => (step === present ? "now" : `at ${nameOfStep(step)}`);
const causesOf = (step) => step.causes.map((cause) => data.causes[cause]).join(" ");

function nameOfStretch({ first, last }) {
  const name = (step) => (step === present ? "now" : figure(step.call));
  return first === last ? name(first) : `${name(first)}–${name(last)}`;
}

const terms = (pairs) =>
  pairs
    .filter(Boolean)
    .flatMap(([term, value]) => [element("dt", "", term), element("dd", "", `${value}`)]);

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

/** The stretch of the chart that some calls take. */
const columnsOf = (first, last = first) => ({
  left: percent(first.call - 1, present.call),
  width: percent(last.call - first.call + 1, present.call),
});

/** Marks some calls along the chart. The legend names the marks, and each names its calls. */
function showBands(id, label, someSteps) {
  const bands = stretchesOf(someSteps).map((stretch) => {
    const band = styled(element("i"), columnsOf(stretch.first, stretch.last));
    const calls = stretch.first === stretch.last ? "call" : "calls";
    const when = stretch.first === present ? "now" : `at ${calls} ${nameOfStretch(stretch)}`;
    return Object.assign(band, { title: `${label} ${when}` });
  });
  fill(byId(id), bands);
  byId(`${id}-key`).hidden = !bands.length;
}

const tokensOf = (someCards) => someCards.reduce((sum, card) => sum + card.tokens, 0);

function gaugeElement([used, limit, unit, binds], moment) {
  const { tokens, folds_past: foldsPast } = moment.step;
  const madeUp = [moment.profile, moment.digests, moment.recalled];
  const [profile, digest, recalled] = madeUp.map(tokensOf);
  const part = (name, size) =>
    size > 0 && styled(element("i", name), { width: percent((used * size) / tokens, limit) });
  const bar = element(
    "div",
    "bar",
    part("profile", profile),
    part("digest", digest),
    part("recalled", recalled),
    part("messages", tokens - profile - digest - recalled),
    foldsPast !== null && styled(element("b"), { left: percent(foldsPast, limit) }),
  );
  Object.assign(bar, { role: "meter", ariaLabel: unit, ariaValueNow: used, ariaValueMax: limit });
  const label = element(
    "p",
    "figure",
    element("strong", "", figure(used)),
    ` of ${figure(limit)} ${unit}`,
  );
  const binding =
    binds && Object.assign(tag("binds"), { title: "This limit keeps more from the view." });
  return element("div", "gauge", label, binding, bar);
}

function showLimits(moment) {
  const { gauges, tokens, cached_tokens: cached, folds, folds_past: foldsPast } = moment.step;
  const { model_limit: modelLimit, settings } = moment.step;
  const size = (name, some) => some.length && [name, counted(tokensOf(some), "token")];
  fill(
    byId("gauges"),
    gauges.map((gauge) => gaugeElement(gauge, moment)),
  );
  fill(
    byId("totals"),
    terms([
      size("Profile", moment.profile),
      size("Digest", moment.digests),
      size("Recalled", moment.recalled),
      [
        "Cacheable",
        `${counted(cached, "token")} · ${Math.floor((100 * cached) / Math.max(1, tokens))}%`,
      ],
      modelLimit !== gauges[0][1] && ["Limit as the model counts", figure(modelLimit)],
      foldsPast !== null && ["Folds", `${figure(folds)} so far · only past ${figure(foldsPast)}`],
    ]),
  );
  fill(byId("settings"), terms(settings.map(([name, value]) => [name, value ?? "–"])));
}

function showPosition({ step, reply }) {
  const passedOver = step.call - 1 - (steps[step.number - 1]?.call ?? 0);
  const name = reply ? `Call ${figure(step.call)} of ${figure(callCount)}` : "Now";
  fill(
    byId("position"),
    element("strong", "", name),
    element("span", "", reply ? `wrote ${reply.ref}` : `after ${counted(callCount, "call")}`),
    timeElement((reply ?? cards[messageCount - 1])?.time),
    foldSteps.includes(step) && tag("after a fold", "folded"),
    recallSteps.includes(step) && tag("recall"),
    cutSteps.includes(step) && tag("cut", "unseen"),
    passedOver > 0 && element("span", "", `${counted(passedOver, "call")} before it passed over`),
  );
  byId("cause").textContent = step.causes.length ? `Cache break: ${causesOf(step)}` : "";
  Object.assign(byId("slider"), { value: step.call, ariaValueText: name });
  styled(byId("cursor"), columnsOf(step));
}

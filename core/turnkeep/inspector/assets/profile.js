// The profile: each item, where it came from, and the calls at which it entered and left.

const IN_FORCE = ["said", "shown", "no room"];

const stepAtLength = new Map(steps.map((step) => [step.length, step]));

function changeElement([length, state, successor], moment) {
  const [step, { title, reason }] = [stepAtLength.get(length), data.itemStates[state]];
  const other = data.profile[successor];
  const change = element(
    "li",
    step.number > moment.step.number && "later",
    step === present ? `${title} ` : `${title} at `,
    button("link", step === present ? "now" : nameOfStep(step), () => {
      showStep(step);
      byId("view").focus({ preventScroll: true });
    }),
    other?.message != null && [" (", refLink(other.ref), ")"],
  );
  return Object.assign(change, { title: reason });
}

/** `state` is the item's at this call, if it had come by then. */
function itemElement({ text, origin, ref, message, changes }, state, moment) {
  const standing = state ? data.itemStates[state] : { title: "Not yet", reason: "" };
  const kind = state === "shown" ? "seen" : IN_FORCE.includes(state) ? "said" : "unseen";
  const history = changes.map((change) => changeElement(change, moment));
  return element(
    "li",
    "item",
    element("p", "words", element("bdi", "", text), " ", tag(standing.title.toLowerCase(), kind)),
    element("p", "origin", element("bdi", "", origin), " ", message === null ? ref : refLink(ref)),
    element("ul", "changes", history),
    element("p", "reason", standing.reason),
  );
}

function showProfile(moment) {
  const stateOf = (item) => item.changes.findLast(([length]) => length <= moment.step.length)?.[1];
  const count = data.profile.filter((item) => IN_FORCE.includes(stateOf(item))).length;
  byId("profile").hidden = !data.profile.length;
  byId("profile-count").textContent = `${counted(count, "item")} in force ${whenOf(moment.step)}`;
  if (!byId("profile").open) return;
  const items = data.profile.map((item) => itemElement(item, stateOf(item), moment));
  fill(byId("items"), items);
}

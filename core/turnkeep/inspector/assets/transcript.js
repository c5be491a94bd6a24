// The left pane: the transcript in runs of one fate, or the messages that a search found.

/** A section for each run, so that its heading stays in sight for just as long as its rows do. */
function inSections(elements) {
  const sections = [];
  for (const each of elements) {
    if (each.matches(".run")) sections.push(element("section"));
    sections.at(-1).append(each);
  }
  return sections;
}

const transcriptList = new PagedList(byId("transcript"), {
  startsAtEnd: true,
  arrange: inSections,
});
const matchList = new PagedList(byId("matches"));

const rowKey = (index) => `row ${index}`;
const sizeOf = (start, stop) =>
  `${counted(stop - start, "message")} · ${counted(storedTokens[stop] - storedTokens[start], "token")}`;

/** Opens the run of messages that share this one's fate. */
function runHeading(index, moment) {
  const fate = moment.fate(index);
  let [start, stop] = [index, index + 1];
  while (start > 0 && moment.fate(start - 1) === fate) start--;
  while (stop < moment.step.at && moment.fate(stop) === fate) stop++;
  // The view's size stands above the view, and only there.
  const size = fate === "shown" ? counted(stop - start, "message") : sizeOf(start, stop);
  const { title, reason } = data.fates[fate];
  return element(
    "header",
    "run",
    element("h3", "", title),
    fate !== "reply" && element("span", "", size),
    reason && element("p", "reason", reason),
  );
}

function showTranscript(moment, query) {
  const { at } = moment.step;
  transcriptList.show(range(0, moment.reply ? at + 1 : at), (index, _, opensPage) => {
    const opensRun = opensPage || moment.fate(index - 1) !== moment.fate(index);
    const row = rowElement(rowKey(index), index, moment, { query });
    const drawn = opensRun ? [runHeading(index, moment), row] : [row];
    for (const each of drawn) each.dataset.fate = moment.fate(index);
    return drawn;
  });
  if (!messageCount) fill(byId("transcript"), notice("No messages yet."));
  byId("transcript-count").textContent = sizeOf(0, at);
}

/** How much the view holds of what was found in a message, and where. If nothing, why. */
function verdictTag(index, moment, query) {
  const { extent, holders } = query.remains(index, moment);
  const fate = moment.fate(index);
  if (extent === "lost") {
    const why = { shown: "cut from the view", folded: "folded away" }[fate];
    return tag(why ?? data.fates[fate].title.toLowerCase(), "unseen");
  }
  const places = { profile: "the profile", digest: "the digest", recalled: "a recalled passage" };
  const place = `in ${places[holders[0].role] ?? "the view"}`;
  return extent === "whole" ? tag(place, "seen") : tag(`partly ${place}`, "partly");
}

function showMatches(moment, query) {
  matchList.show(query.messages, (index) => [
    rowElement(`match ${index}`, index, moment, {
      query,
      verdict: verdictTag(index, moment, query),
    }),
  ]);
  if (!query.messages.length) fill(byId("matches"), notice("No message holds these words."));
  byId("transcript-count").textContent =
    `${query.nearness ? "Near matches" : "Found"} in ${figure(query.messages.length)} of ${counted(messageCount, "message")}`;
}

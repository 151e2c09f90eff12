// The facts that were judged for a message, each with the reason that it was or was not used.

import { badge, counted, element, folded, hint } from "./dom.js";
import { button } from "./feedback.js";
import { factLine } from "./fields.js";

const NEEDS = { "yes-no": "checks it", reverse: "asks for its subject", infer: "asks for something that follows from it" };

/** A fact whose outdated value the reply gave is listed too, though the gate may not have used it. */
export function withCorrections(candidates, corrections = []) {
  const all = candidates.map((one) => ({ ...one, caught: [] }));
  for (const { outdated, corrected, ...record } of corrections) {
    let own = all.find((one) => one.fact.id === record.fact.id);
    if (!own) all.push((own = { ...record, caught: [] }));
    own.caught.push({ outdated, corrected });
  }
  return all;
}

export const isUsed = (one) => Boolean(one.used || one.caught.length);

/** `change` and `use` are given a candidate. */
export function candidateList(candidates, actions) {
  if (!candidates.length) return hint("No stored fact was a candidate. Facts of other scopes and dates never are.");
  const list = (own) => own.length && element("ul.list.candidates", own.map((one) => row(one, actions)));
  const far = candidates.filter((one) => !isUsed(one) && !one.near);
  const shown = [...candidates.filter(isUsed), ...candidates.filter((one) => !isUsed(one) && one.near)];
  const title = shown.length ? counted(far.length, "other candidate") : `No fact was used: ${counted(far.length, "candidate")}`;
  return element("div", list(shown), far.length && folded(title, list(far)));
}

// Rounding down keeps a score just below the threshold from looking equal to it.
const shownScore = (score) => (Math.floor(score * 100 + 1e-9) / 100).toFixed(2);

function row(one, { change, use }) {
  const { fact, caught } = one;
  const [label, kind] = one.used ? ["Used", "good"] : caught.length ? ["Outdated value", "warning"] : one.near ? ["Near miss", "warning"] : ["Not used"];
  const score = one.score !== undefined && hint(`score ${shownScore(one.score)}\nthreshold ${Number(one.threshold.toFixed(3))}`);
  const reasons = hint(
    one.reason && one.reason[0].toUpperCase() + one.reason.slice(1),
    one.follows && `it follows from fact ${one.follows}`,
    !fact.id && "the model answered this hop itself",
    one.used && NEEDS[one.need] && `the message ${NEEDS[one.need]}`,
    one.current && one.current !== fact.id && `changed since, into fact ${one.current}`,
    one.current === null && "no longer in use",
  );
  const corrections = caught.map(({ outdated, corrected }) =>
    hint(`The reply gave its outdated value “${outdated}”, which ${corrected ? "was corrected" : "is still in the reply"}.`),
  );
  const controls = one.current !== null && [
    fact.id && !one.used && button("Use for this message", () => use(one), "plain"),
    button(fact.id ? "Change" : "Add as a fact", () => change(one), "plain"),
  ];
  return element(
    isUsed(one) ? "li.used" : "li.unused",
    element("div.score", badge(label, kind), score),
    element("div.text", factLine(fact), reasons, corrections),
    element("div.actions", controls),
  );
}

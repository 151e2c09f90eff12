// A fact's fields, as they are shown.

import { element } from "./dom.js";

export const LISTS = ["aliases", "wordings", "outdated"];
export const LABELS = {
  prompt: "Question",
  target: "Answer",
  subject: "Subject",
  aliases: "Other names",
  wordings: "Wordings",
  outdated: "Outdated",
  verbatim: "Verbatim",
  scope: "Scope",
  valid_from: "From",
  valid_until: "Until",
  source: "Source",
};

export const textOf = (fact) => `${fact.prompt} ${fact.target}`.trim();
export const nameOf = (fact) => (fact.id ? `fact ${fact.id}` : "a row of the file");
export const factLine = (fact) => element("p", fact.id && `#${fact.id} `, `${fact.prompt} `, element("b", fact.target));

export function shownValue(value) {
  return value === true ? "yes" : Array.isArray(value) ? value.join(" | ") : value || "";
}

/** "Label: value" for each of these fields that the fact has. */
export function labelled(fact, ...names) {
  return names.filter((name) => shownValue(fact[name])).map((name) => `${LABELS[name]}: ${shownValue(fact[name])}`);
}

/** A line for each field in which two versions differ. */
export function differences(older, newer) {
  return Object.entries(LABELS).flatMap(([name, label]) => {
    const [before, after] = [older, newer].map((fact) => shownValue(fact[name]) || (name === "verbatim" ? "no" : "none"));
    return before === after ? [] : [element("p.hint", `${label}: `, element("del", before), " → ", element("ins", after))];
  });
}

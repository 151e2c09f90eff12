// The form that adds or changes a fact.

import { currentVersion, write } from "./api.js";
import { $, fill, lines, localTime } from "./dom.js";
import { action, notify, openDialog, saving } from "./feedback.js";
import { LABELS, LISTS, textOf } from "./fields.js";

const NAMES = Object.keys(LABELS);
const [dialog, form] = [$("fact-dialog"), $("fact")];
const drafts = new Map(); // what was typed and not saved, by the fact that the form was opened with
let editing;

const oneLine = (text) => text.replace(/[\r\n]+/g, " ");
const property = (name) => (name === "verbatim" ? "checked" : "value");
const readForm = () => Object.fromEntries(NAMES.map((name) => [name, form.elements[name][property(name)]]));

function formValue(fact, name) {
  if (LISTS.includes(name)) return (fact[name] ?? []).map(oneLine).join("\n");
  return fact[name] ?? (name === "verbatim" ? false : "");
}

function fillForm(fact, draft) {
  for (const name of NAMES) form.elements[name][property(name)] = draft?.[name] ?? formValue(fact, name);
  showTitle(fact);
}

function showTitle(fact) {
  fill($("fact-title"), fact.id ? `Change fact ${fact.id}` : "Add a fact");
  fill($("fact-about"), fact.id && fact.time && `Stored ${localTime(fact.time)}. A change gets a new id, and can be undone.`);
}

/** A fact with an id is changed. Without one, its fields fill the form of a new fact. */
export function editFact(fact, onSaved = () => {}) {
  const key = fact.id ?? JSON.stringify(fact);
  editing = { fact, key, onSaved };
  fillForm(fact, drafts.get(key));
  openDialog(dialog);
  form.elements[fact.prompt && (fact.target || !fact.id) ? "target" : "prompt"].focus();
}

/** An empty field is left out of a new fact, so that a stored one with its question keeps its own. */
function toSend(fact) {
  const body = { replaces: fact.id };
  for (const [name, value] of Object.entries(readForm())) {
    const withLineBreaks = (line) => fact[name]?.find((one) => oneLine(one) === line) ?? line;
    if (fact.id || value) body[name] = LISTS.includes(name) ? lines(value).map(withLineBreaks) : value;
  }
  return body;
}

/** Fields that the operator has not touched take the values of the newer version. */
async function followChange(old) {
  const newer = await currentVersion(old.id);
  editing.fact = newer ?? {};
  if (!newer) {
    showTitle({});
    throw new Error(`Fact ${old.id} has been removed meanwhile. Save again to store this as a new fact.`);
  }
  const typed = Object.entries(readForm()).filter(([name, value]) => value !== formValue(old, name));
  fillForm(newer, Object.fromEntries(typed));
  throw new Error(`Fact ${old.id} has been changed meanwhile, into fact ${newer.id}: ${textOf(newer)}\nSave again to replace that one.`);
}

async function save() {
  const { fact, key, onSaved } = editing;
  const saved = await saving(dialog, () =>
    write("POST", "facts", toSend(fact)).catch((error) => (error.status === 404 ? followChange(fact) : Promise.reject(error))),
  );
  drafts.delete(key);
  dialog.close();
  const replaced = saved.replaced.map((old) => `\nIt replaces fact ${old.id}: ${textOf(old)}`);
  const conflicts = saved.conflicts.map(({ older }) => `\nIt may conflict with fact ${older.id}: ${textOf(older)}`);
  notify(conflicts.length ? "warning" : "good", `Saved fact ${saved.id}.`, replaced, conflicts);
  onSaved(saved);
}

form.onsubmit = action(save);
form.oninput = () => drafts.set(editing.key, readForm());
$("discard").onclick = () => {
  drafts.delete(editing.key);
  dialog.close();
};

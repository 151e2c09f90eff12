// From a wrong answer to a change of the facts.
// An exchange has the `messages`, their `scope` and `candidates`, and `onSaved` for the saved fact.

import { currentVersion, write } from "./api.js";
import { isUsed } from "./candidates.js";
import { $, element, fill, hint, item } from "./dom.js";
import { editFact } from "./fact-form.js";
import { button, notify, openDialog, saving } from "./feedback.js";
import { factLine } from "./fields.js";
import { mentions, subjectsIn, withSubject } from "./follow-ups.js";

const OFFERED = 3; // of the facts that were not used
const dialog = $("correct-dialog");
const drafts = new WeakMap(); // what was typed into the dialog, by the conversation
let messages;

/** The candidates whose facts are still in use, each with that fact's current version. */
export async function stillInUse(candidates) {
  const stored = candidates.filter((one) => one.fact.id);
  const facts = await Promise.all(stored.map((one) => currentVersion(one.fact.id)));
  const current = stored.map((one, number) => ({ ...one, fact: facts[number] })).filter((one) => one.fact);
  return current.filter((one, number) => current.findIndex((other) => other.fact.id === one.fact.id) === number);
}

/** What the buttons of an exchange's candidates do. */
export function candidateActions(exchange) {
  const current = async (candidate) => {
    const [found] = await stillInUse([candidate]);
    if (!found) throw new Error(`Fact ${candidate.fact.id} is no longer in use.`);
    return found;
  };
  return {
    change: async (one) => {
      const { prompt, target, subject } = one.fact;
      editFact(one.fact.id ? (await current(one)).fact : { prompt, target, subject, scope: exchange.scope }, exchange.onSaved);
    },
    use: async (one) => open(exchange, [], [await current(one)]),
  };
}

export async function correct(exchange) {
  const candidates = await stillInUse(exchange.candidates);
  const unused = candidates.filter((one) => !one.used);
  open(exchange, candidates.filter(isUsed), unused.filter((one, number) => one.near || number < OFFERED));
}

function open(exchange, used, missed) {
  const { scope, onSaved } = exchange;
  const edit = (fact) => {
    dialog.close();
    editFact(fact, onSaved);
  };
  const isShared = (fact) => scope && !fact.scope;
  const wrong = ({ fact }) =>
    item(
      [factLine(fact), isShared(fact) && hint("Every scope sees this fact.")],
      isShared(fact) && button("Change it for this scope only", () => edit({ ...fact, id: undefined, source: null, scope })),
      button(`Change fact ${fact.id}`, () => edit(fact), "primary"),
    );
  const wording = ({ fact, near }) =>
    item(
      [factLine(fact), hint(near && "A near miss", isShared(fact) && "Every scope sees this fact.")],
      button(`Add as a wording of fact ${fact.id}`, () => addWording(fact, onSaved)),
    );
  const add = button("Add a new fact", () => edit({ prompt: question(), subject: subject(), scope }));
  $("wrong-facts").hidden = !used.length;
  fill($("wrong-facts").querySelector("ul"), used.map(wrong));
  fill($("missed-facts"), missed.map(wording), item("No stored fact answers it.", add));
  showQuestion(exchange);
  openDialog(dialog);
}

function showQuestion(exchange) {
  messages = exchange.messages;
  const turns = messages.filter((turn) => turn.role !== "system");
  const subjects = subjectsIn(turns, [...exchange.candidates.map((one) => one.fact), ...(exchange.earlierFacts ?? [])]);
  $("follow-up").hidden = turns.filter((turn) => turn.role === "user").length < 2;
  fill($("subjects"), subjects.map((name) => element("option", name)));
  const draft = drafts.get(messages);
  $("about").value = draft?.about ?? subjects[0] ?? "";
  $("stands-alone").checked = draft?.alone ?? false;
  $("standalone").value = draft?.question ?? suggested();
}

const needsSubject = () => !$("follow-up").hidden && !$("stands-alone").checked;
const subject = () => (needsSubject() ? $("about").value.trim() : "");
const suggested = () => withSubject(messages.at(-1).content.trim(), subject());

function question() {
  const text = $("standalone").value.trim();
  if (!text) throw new Error("Write the question to store.");
  if (needsSubject() && !subject()) throw new Error("Say what the message is about, or it would answer for any subject.");
  if (needsSubject() && !mentions(text, subject())) throw new Error(`Put “${subject()}” into the question, or it would answer for any subject.`);
  return text;
}

async function addWording(fact, onSaved) {
  const wordings = [question()];
  const saved = await saving(dialog, () => write("POST", `facts/${fact.id}/wordings`, { wordings }));
  dialog.close();
  notify("good", `Fact ${saved.id} answers: ${wordings[0]}`);
  onSaved(saved);
}

// The question follows the subject until the operator has written in it.
dialog.oninput = ({ target }) => {
  const written = target === $("standalone") ? target.value : drafts.get(messages)?.question;
  drafts.set(messages, { about: $("about").value, alone: $("stands-alone").checked, question: written });
  if (written === undefined) $("standalone").value = suggested();
};

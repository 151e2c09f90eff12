// Saving an exchange as a case for `disco-edit memory test`.

import { stillInUse } from "./correct.js";
import { $, counted, download, element, fill, lines } from "./dom.js";
import { action, notify, openDialog } from "./feedback.js";
import { textOf } from "./fields.js";

const STORED = "disco-edit-cases";
const [dialog, form] = [$("case-dialog"), $("case")];
const drafts = new WeakMap(); // what was typed into the form, by the conversation
let saving;

export async function saveCase(exchange) {
  const choice = ({ fact, used }) => {
    const box = Object.assign(element("input"), { type: "checkbox", value: fact.prompt, checked: used });
    return element("label.check", box, `#${fact.id} ${textOf(fact)}`);
  };
  fill($("case-facts"), (await stillInUse(exchange.candidates)).map(choice));
  fill($("case-question"), exchange.messages.at(-1).content);
  for (const name of ["expect", "avoid"]) form.elements[name].value = drafts.get(exchange.messages)?.[name] ?? "";
  saving = exchange;
  openDialog(dialog);
}

function save() {
  const { messages, scope } = saving;
  const asked = { question: messages.at(-1).content, history: messages.slice(0, -1), scope: scope || undefined };
  const facts = [...$("case-facts").querySelectorAll(":checked")].map((box) => box.value);
  const cases = JSON.parse(sessionStorage.getItem(STORED) ?? "{}");
  cases[JSON.stringify(asked)] = { ...asked, facts, expect: lines(form.elements.expect.value), avoid: lines(form.elements.avoid.value) };
  sessionStorage.setItem(STORED, JSON.stringify(cases));
  const rows = Object.values(cases).map((one) => `${JSON.stringify(one)}\n`);
  download("cases.jsonl", new Blob(rows));
  dialog.close();
  notify("good", `cases.jsonl has ${counted(rows.length, "case")}.`);
}

form.onsubmit = action(save);
form.oninput = () => drafts.set(saving.messages, Object.fromEntries(new FormData(form)));

// The table of facts: searching, removing and exporting.

import { checked, get, send, write } from "./api.js";
import { $, badge, counted, download, element, hint, localTime } from "./dom.js";
import { editFact } from "./fact-form.js";
import { action, button, confirmed, notify } from "./feedback.js";
import { labelled, textOf } from "./fields.js";
import { PagedList } from "./pages.js";

export const facts = new PagedList({
  list: $("fact-rows"),
  pager: $("fact-pages"),
  fetchPage: (page) => get("facts", { q: $("search").value, ...page }),
  row,
  empty: () => ($("search").value.trim() ? "No fact matches." : "There are no facts yet. Add one, or import a file."),
});

function row(fact) {
  const cell = (label, ...children) => {
    const made = element("td", ...children);
    made.dataset.label = label;
    return made;
  };
  const notes = (...names) => labelled(fact, ...names).map((text) => hint(text));
  const today = new Date().toISOString().slice(0, 10);
  return element(
    "tr",
    cell("Id", `#${fact.id}`),
    cell("Question", fact.prompt, notes("wordings")),
    cell("Answer", fact.target && element("b", fact.target), notes("verbatim", "outdated")),
    cell("Subject", fact.subject, notes("aliases")),
    cell(
      "Applies",
      element("p", fact.scope ? `Scope: ${fact.scope}` : "To everyone"),
      notes("valid_from", "valid_until"),
      fact.valid_until && fact.valid_until < today && badge("Expired", "warning"),
      fact.valid_from && fact.valid_from > today && badge("Not yet valid", "warning"),
    ),
    cell("Stored", localTime(fact.time), notes("source")),
    element("td", button("Change", () => editFact(fact), "plain"), button("Remove", () => remove(fact), "plain")),
  );
}

async function remove(fact) {
  if (!(await confirmed(`Erase fact ${fact.id}?`, `${textOf(fact)}\n\nThis cannot be undone.`, "Erase"))) return;
  const { earlier } = await write("DELETE", `facts/${fact.id}`);
  const last = earlier.at(-1);
  if (!last) return notify("good", `Erased fact ${fact.id}.`);
  const versions = counted(earlier.length, "earlier version");
  const restore = () => write("POST", `facts/${last.id}/restore`).then(() => notice.remove());
  const erase = async () => {
    if (!(await confirmed(`Erase ${versions}?`, "This cannot be undone.", "Erase"))) return;
    await write("DELETE", `facts/${last.id}?history=true`);
    notice.remove();
  };
  const notice = notify(
    "warning",
    element("p", `Erased fact ${fact.id}. The history keeps ${versions}, the last being: ${textOf(last)}`),
    element("div.actions", button("Restore it", restore), button("Erase them", erase)),
  );
}

$("search").oninput = action(() => facts.load(0));
$("add").onclick = () => editFact({});
for (const format of ["csv", "xlsx"]) {
  $(`export-${format}`).onclick = action(async () => {
    download(`facts.${format}`, await checked(await send("GET", `facts/export?format=${format}`)));
  });
}

// The history of writes, and taking one back.

import { get, write } from "./api.js";
import { $, badge, counted, element, fill, folded, hint, item, localTime } from "./dom.js";
import { button, confirmed, notify, report } from "./feedback.js";
import { factLine } from "./fields.js";
import { PagedList, pagedItems } from "./pages.js";

export const writes = new PagedList({
  list: $("writes"),
  pager: $("write-pages"),
  fetchPage: (page) => get("history", page),
  row,
  empty: () => "Nothing has been written yet.",
});

function title(one) {
  if (one.undoes) return `Undid write ${one.undoes}`;
  if (one.file) return `Imported ${one.file}`;
  return one.stored + one.unchanged > 1 ? `Stored facts${one.source ? ` from ${one.source}` : ""}` : one.first;
}

const counts = (one) => `${one.stored} stored, ${one.replaced} taken out of use, ${one.unchanged} there already`;

function row(one) {
  return item(
    [
      element("p", element("b", `Write ${one.id}`), ` ${title(one)} `, one.undone && badge("Undone", "warning")),
      hint(counts(one), localTime(one.time)),
      one.stored + one.replaced && contents(one.id),
    ],
    !one.undone && button("Undo", () => undo(one)),
  );
}

function contents(id) {
  const place = element("div");
  const group = (name, facts) => facts.length && [hint(name), pagedItems(facts, (fact) => item(factLine(fact)))];
  const show = ({ stored, replaced }) => fill(place, group("Stored", stored), group("Taken out of use", replaced));
  const details = folded("Its facts", place);
  details.ontoggle = () => details.open && get(`history/${id}`).then(show, report);
  return details;
}

async function undo(one) {
  if (!(await confirmed(`Undo write ${one.id}?`, `${title(one)}\n${counts(one)}`, "Undo"))) return;
  const { removed, restored } = await write("POST", `history/${one.id}/undo`);
  notify("good", `Removed ${counted(removed.length, "fact")} and restored ${restored.length}.`);
}

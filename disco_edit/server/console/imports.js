// Importing a file, after a preview of all that it would change.

import { call, write } from "./api.js";
import { $, banner, counted, element, fill, hint, item } from "./dom.js";
import { action, button } from "./feedback.js";
import { LABELS, differences, factLine, labelled, nameOf, textOf } from "./fields.js";
import { pagedItems } from "./pages.js";

const OPTIONAL = Object.keys(LABELS).filter((name) => !["prompt", "target", "source"].includes(name));
const [panel, labels] = [$("preview"), $("import-labels")];
let file; // a copy, so that what is imported is what was previewed
let reading;

function path(further) {
  const given = [...new FormData(labels)].filter(([, value]) => value.trim());
  return `facts/import?${new URLSearchParams([["name", file.name], ...given, ...Object.entries(further)])}`;
}

function cancel() {
  reading?.abort();
  file = undefined;
  $("file").value = "";
  fill(panel);
}

async function preview(note) {
  reading?.abort();
  if (!file) return;
  const { signal } = (reading = new AbortController());
  const heading = element("h3", `Preview of ${file.name}`);
  fill(panel, heading, hint("Reading the file and looking for conflicts…"), button("Cancel", cancel));
  const plan = await call("POST", path({ dry_run: true }), { body: file, signal }).catch((error) => ({ error }));
  if (signal.aborted) return;
  if (plan.error) return fill(panel, heading, banner("error", plan.error.message), button("Close", cancel));
  const changed = plan.stored.filter((fact) => fact.replaced.length);
  const added = plan.stored.filter((fact) => !fact.replaced.length);
  const counts = `${added.length} new, ${changed.length} changed, ${plan.removed.length} removed, ${plan.unchanged} there already`;
  fill(
    panel,
    heading,
    note && banner("warning", note),
    element("p", counts),
    warnings(plan),
    group("Removed, since the document no longer has them", plan.removed, factLine),
    group("Changed", changed, change),
    group("New", added, (fact) => [factLine(fact), hint(...labelled(fact, ...OPTIONAL))]),
    element("div.actions", button("Import", () => store(plan), "primary"), button("Cancel", cancel)),
  );
}

function group(title, records, content) {
  return records.length && element("div.group", element("h3", `${title} (${records.length})`), pagedItems(records, (one) => item(content(one))));
}

const change = (fact) => fact.replaced.flatMap((old) => [factLine(old), ...differences(old, fact)]);

function warnings(plan) {
  const conflict = ({ older, newer }) => [factLine(newer), hint(`may conflict with ${nameOf(older)}: ${textOf(older)}`)];
  const leftOut = (row, why) => [element("p", textOf(row)), hint(why)];
  return [
    ...plan.warnings.map((text) => banner("warning", text)),
    group("Possible conflicts, where both facts stay", plan.conflicts, conflict),
    group("Overridden by a later row", plan.skipped, (row) => leftOut(row, `The later row has: ${textOf(row.later)}`)),
    group("Left out, since the stored fact is newer", plan.superseded, (row) => leftOut(row, `Fact ${row.newer.id} stays: ${textOf(row.newer)}`)),
  ];
}

/** A write cannot be stopped once it is sent, so there is no Cancel meanwhile. */
async function store(plan) {
  const { name } = file;
  const controls = [$("file"), ...labels.elements];
  const sending = write("POST", path({ preview: plan.preview }), file);
  fill(panel, element("h3", `Importing ${name}…`), hint("Once it is done, the history can undo it."));
  for (const control of controls) control.disabled = true;
  const done = await sending.catch((error) => ({ error }));
  for (const control of controls) control.disabled = false;
  if (done.error?.status === 409) return preview("Nothing was imported, since the facts changed meanwhile. This is the new preview.");
  if (done.error) return fill(panel, banner("error", done.error.message), button("Preview again", preview));
  file = undefined;
  const counts = `${counted(done.stored.length, "fact")} stored, ${done.removed.length} removed`;
  fill(panel, banner("good", `Imported ${name}: ${counts}.`), warnings(done), button("Close", cancel));
}

$("file").onchange = action(async () => {
  const [chosen] = $("file").files;
  if (!chosen) return;
  file = new File([await chosen.arrayBuffer()], chosen.name);
  await preview();
});
$("file").onclick = () => ($("file").value = ""); // so that the same file can be chosen again, once it is mended
labels.onchange = labels.onsubmit = action(preview);

"use strict";
// Text from the server enters the page only as text nodes, so it is never read as markup.

const PAGE = 50; // the facts that are listed at once
const FIELDS = ["prompt", "target", "subject", "source", "scope", "valid_from", "valid_until"];
const LISTS = ["aliases", "wordings", "outdated"]; // the form has one item a line
const $ = (id) => document.getElementById(id);
let key = ""; // it is not stored, so a reload asks for it again
let messages = [];
let editing = {}; // what the form was filled with; a stored fact has an id
let shown = PAGE;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function notify(text, isError = false) {
  Object.assign($("notice"), { textContent: text, className: isError ? "error" : "" });
}

// Makes an event handler that shows a failure, and disables its button meanwhile.
function action(run) {
  return async (event) => {
    event?.preventDefault();
    const pressed = event?.submitter ?? (event?.type === "click" ? event.target : {});
    pressed.disabled = true;
    notify("");
    try {
      await run();
    } catch (error) {
      notify(error.message, true);
    }
    pressed.disabled = false;
  };
}

function button(label, run, className = "quiet") {
  return Object.assign(element("button", className, label), { onclick: action(run) });
}

async function request(method, path, body) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  headers["Disco-Edit-Scope"] = encodeURIComponent($("asking-scope").value.trim());
  const reply = await fetch(path, { method, headers, body });
  if (reply.ok) return reply;
  if (reply.status === 401 || reply.status === 403) $("sign-in").hidden = false;
  const { error } = await reply.json().catch(() => ({}));
  throw new Error(error?.message ?? `The server answered with status ${reply.status}.`);
}

const get = async (path) => (await request("GET", path)).json();
const post = async (path, body) =>
  (await request("POST", path, body instanceof File ? body : JSON.stringify(body))).json();
const textOf = (fact) => `${fact.prompt} ${fact.target}`.trim();
const oneLine = (text) => text.replace(/[\r\n]+/g, " ");
const marks = (fact) => [
  fact.scope && `scope: ${fact.scope}`,
  fact.valid_from && `from: ${fact.valid_from}`,
  fact.valid_until && `until: ${fact.valid_until}`,
  fact.verbatim && "verbatim",
  fact.outdated.length && `outdated: ${fact.outdated.join(" | ")}`,
];
const localTime = (time) => (time ? new Date(time).toLocaleString() : "");
const details = (...parts) => element("div", "small", parts.filter(Boolean).join(" · "));
const conflictNotes = (conflicts) =>
  conflicts.slice(0, 5).map(({ older, newer }) => `\nFact ${newer.id} may conflict with fact ${older.id}: ${older.prompt.slice(0, 100)}`);

async function addWording(fact, question) {
  const saved = await post(`facts/${fact.id}/wordings`, { wordings: [question] });
  await refresh();
  notify(`Fact ${saved.id} now answers: ${question}`);
}

function candidateList(candidates, question) {
  const row = ({ fact, score, used, reason }) =>
    element(
      "li",
      used ? "used" : "unused",
      element("span", "score", `${score.toFixed(2)} ${used ? "used" : "not used"}`),
      element("div", "", textOf(fact), details(reason)),
      used ? "" : button("Use for this question", () => addWording(fact, question)),
    );
  return element("ul", "candidates", ...candidates.map(row));
}

function fillForm(fact) {
  editing = fact;
  for (const name of FIELDS) $(name).value = fact[name] ?? "";
  for (const name of LISTS) $(name).value = (fact[name] ?? []).map(oneLine).join("\n");
  $("verbatim").checked = fact.verbatim ?? false;
  $("fact-title").textContent = fact.id ? `Change fact ${fact.id}` : "Add a fact";
  $("target").focus();
}

async function ask() {
  const question = $("message").value;
  const asked = [...messages, { role: "user", content: question }];
  const scope = $("asking-scope").value.trim();
  const body = { model: $("model").value, messages: asked };
  notify("Waiting for the model…");
  const [gate, ...replies] = await Promise.all([
    post("explain", body),
    post("unedited/chat/completions", body),
    post("v1/chat/completions", body),
  ]);
  const [before, after] = replies.map((reply) => reply.choices[0].message.content ?? "");
  const side = (title, name, text) => element("div", "", details(title), element("p", name, text));
  $("turns").append(
    element(
      "article",
      "",
      element("p", "question", question),
      element("div", "answers", side("Before", "before", before), side("After", "after", after)),
      candidateList(gate.candidates, question),
      button("Correct this answer", () => fillForm({ prompt: question, target: after, scope })),
    ),
  );
  messages = [...asked, { role: "assistant", content: after }];
  $("message").value = "";
  notify("");
  await showHits();
}

async function saveFact() {
  // An empty field is left out of a new fact, so that correcting an answer keeps what is stored.
  const given = (names) => names.filter((name) => editing.id || $(name).value.trim());
  const fact = { prompt: "", replaces: editing.id };
  for (const name of given(FIELDS)) fact[name] = $(name).value;
  for (const name of given(LISTS)) {
    const withLineBreaks = (line) => editing[name]?.find((item) => oneLine(item) === line) ?? line;
    fact[name] = $(name).value.split("\n").map(withLineBreaks);
  }
  if (editing.id || $("verbatim").checked) fact.verbatim = $("verbatim").checked;
  const saved = await post("facts", fact);
  $("fact").reset();
  await refresh();
  const replaced = saved.replaced.map((old) => `\nIt replaced: ${textOf(old)}`);
  notify([`Saved fact ${saved.id}.`, ...replaced, ...conflictNotes(saved.conflicts)].join(""));
}

async function removeFact(fact) {
  if (!confirm(`Erase this fact? That cannot be undone.\n\n${textOf(fact)}`)) return;
  const { earlier } = await (await request("DELETE", `facts/${fact.id}`)).json();
  await refresh();
  const old = earlier.at(-1);
  if (!old) return;
  const erase = () => confirm("Erase all of its earlier versions?") && request("DELETE", `facts/${old.id}?history=true`).then(refresh);
  notify(`The history keeps ${earlier.length} earlier version(s). The last is: ${textOf(old)} `);
  $("notice").append(button("Restore it", () => post(`facts/${old.id}/restore`, {}).then(refresh)), " ", button("Erase them", erase));
}

async function showFacts() {
  const q = $("search").value;
  const { data, total } = await get(`facts?${new URLSearchParams({ q, limit: shown })}`);
  if (q !== $("search").value) return; // a newer search is on its way
  const row = (fact) =>
    element(
      "li",
      "",
      element("div", "", `${fact.prompt} `, element("b", "", fact.target), details(`#${fact.id}`, fact.source, localTime(fact.time), ...marks(fact))),
      button("Change", () => fillForm(fact)),
      button("Remove", () => removeFact(fact)),
    );
  $("facts").replaceChildren(...data.map(row));
  $("count").textContent = `${data.length} of ${total}`;
  $("more").hidden = data.length === total;
}

async function previewImport() {
  const [file] = $("file").files;
  $("preview").replaceChildren();
  if (!file) return;
  const path = `facts/import?${new URLSearchParams({ name: file.name, scope: $("import-scope").value })}`;
  $("file").value = ""; // so that the same file can be chosen again, once it is mended
  const { stored, unchanged, skipped, removed, superseded } = await post(`${path}&dry_run=true`, file);
  const replacements = stored.filter((fact) => fact.replaced.length);
  const row = (fact) =>
    element("li", "", element("div", "", textOf(fact), details(...marks(fact)), ...fact.replaced.map((old) => details(`replaces: ${textOf(old)}`, ...marks(old)))));
  const note = (text, why) => element("li", "", element("div", "", text, details(why)));
  const importFile = async () => {
    const done = await post(path, file);
    $("preview").replaceChildren();
    await refresh();
    notify([`Imported ${done.stored.length} fact(s).`, ...conflictNotes(done.conflicts)].join(""));
  };
  const counts = `${stored.length} to store, ${replacements.length} to replace, ${removed.length} to remove, ${unchanged} there already`;
  $("preview").append(
    element("p", "", `${file.name}: ${counts}, ${skipped.length} overridden later in the file.`),
    element("ul", "", ...superseded.slice(0, 200).map((old) => note(`The newer fact stays: ${textOf(old.newer)}`, `The file has: ${textOf(old)}`))),
    element("ul", "", ...removed.slice(0, 200).map((old) => note(textOf(old), "It is no longer in the document, and will be removed."))),
    element("ul", "", ...[...new Set([...replacements, ...stored])].slice(0, 200).map(row)),
    button("Import", importFile, ""),
    " ",
    button("Cancel", () => $("preview").replaceChildren()),
  );
}

async function showHistory() {
  const undo = async (write) => {
    if (!confirm(`Take back this write, which stored ${write.stored} fact(s) and replaced ${write.replaced}?`)) return;
    const { removed, restored } = await post(`history/${write.id}/undo`, {});
    await refresh();
    notify(`Removed ${removed.length} fact(s) and restored ${restored.length}.`);
  };
  const row = (write) => {
    const counts = [`${write.stored} stored, ${write.replaced} replaced`, write.unchanged && `${write.unchanged} there already`];
    const what = write.stored + write.unchanged > 1 ? (write.source ?? write.first) : write.first;
    const about = details(`#${write.id}`, ...counts, localTime(write.time), write.undone && "undone");
    const title = write.undoes ? `Took back #${write.undoes}: ${what}` : what;
    return element("li", "", element("div", "", title, about), write.undone ? "" : button("Undo", () => undo(write)));
  };
  $("history").replaceChildren(...(await get("history?limit=20")).data.map(row));
}

async function showHits() {
  const { enabled, data } = await get("hits");
  const entry = (hit) =>
    element("article", "", element("p", "question", hit.question), details(localTime(hit.time)), candidateList(hit.candidates, hit.question));
  const none = enabled ? "None yet." : "The log is off. Start the server with --hit_log to see them.";
  $("hits").replaceChildren(...(data.length ? data.slice(0, PAGE).map(entry) : [details(none)]));
}

async function exportFacts(format) {
  const href = URL.createObjectURL(await (await request("GET", `facts/export?format=${format}`)).blob());
  Object.assign(element("a", ""), { href, download: `facts.${format}` }).click();
  URL.revokeObjectURL(href);
}

const refresh = () => Promise.all([showFacts(), showHistory(), showHits()]);

async function start() {
  await refresh();
  $("sign-in").hidden = true;
  $("model").value ||= (await get("v1/models")).data[0]?.id ?? "";
}

$("sign-in").onsubmit = action(() => {
  key = $("key").value.trim();
  return start();
});
$("ask").onsubmit = action(ask);
$("restart").onclick = $("asking-scope").onchange = () => {
  messages = [];
  $("turns").replaceChildren();
};
$("fact").onsubmit = action(saveFact);
$("fact").onreset = () => fillForm({});
$("search").oninput = action(showFacts);
$("more").onclick = action(() => {
  shown += PAGE;
  return showFacts();
});
$("file").onchange = action(previewImport);
$("export").onclick = action(() => exportFacts("csv"));
$("export-workbook").onclick = action(() => exportFacts("xlsx"));
$("reload").onclick = action(showHits);
action(start)();

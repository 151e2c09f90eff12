// The log of users' messages.

import { get, write } from "./api.js";
import { candidateList, withCorrections } from "./candidates.js";
import { saveCase } from "./cases.js";
import { askAgain, earlierMessages } from "./conversation.js";
import { candidateActions, correct } from "./correct.js";
import { $, badge, counted, element, fill, hint, localTime } from "./dom.js";
import { action, button, confirmed, report } from "./feedback.js";
import { PagedList } from "./pages.js";
import { replyContent } from "./replies.js";

const OUTCOMES = { hit: ["Hit", "good"], near_miss: ["Near miss", "warning"], miss: ["Miss"] };
const ROLES = { system: "system", developer: "system", user: "user", assistant: "assistant" };
let isOn = false;
let until; // later entries wait for a click, so that no row moves under the pointer

export const entries = new PagedList({
  list: $("log-entries"),
  pager: $("log-pages"),
  fetchPage,
  row,
  empty: () => (isOn ? "No message matches. Those that you try in the console are not logged." : ""),
});

async function fetchPage(page) {
  until ??= (await get("status")).log?.latest;
  const scope = $("log-scope").value.trim();
  const filters = [
    ...$("log-outcome").value.split(" ").filter(Boolean).map((name) => ["outcome", name]),
    scope && ["scope", scope],
    $("log-unfixed").checked && ["fixed", false],
    until !== undefined && ["until", until],
  ];
  return get("hits", [...Object.entries(page), ...filters.filter(Boolean)]);
}

/** The next load starts from the newest entry, unless the operator has paged back. */
export function showNewest() {
  if (entries.offset) return;
  until = undefined;
  $("log-new").hidden = true;
}

export function showLogStatus(log, isVisible) {
  isOn = Boolean(log);
  $("log-filters").hidden = !isOn;
  $("log-new").hidden = !(log?.latest > until);
  const about = isOn
    ? `Each message is kept ${log.in_file ? "in a file" : "in RAM"} for ${counted(log.days, "day")}, up to the last ${log.capacity.toLocaleString("en")}.`
    : "The log is off. To keep your users' messages and their replies, start the server with --hit_log or --log_file.";
  fill($("log-about"), about);
  if (isVisible && !$("log-new").hidden && !entries.total) reload().catch(report);
}

function reload() {
  entries.offset = 0;
  showNewest();
  return entries.load();
}

function row(entry) {
  const reply = { text: entry.reply, cut: entry.cut, error: entry.error };
  // A tool's result cannot be sent again without the call that it answers.
  const turns = entry.messages.filter(({ role, content }) => Object.hasOwn(ROLES, role) && content.trim());
  const messages = turns.map(({ role, content }) => ({ role: ROLES[role], content }));
  const asked = { messages, scope: entry.scope ?? "", model: entry.model, entry: entry.id };
  const candidates = withCorrections(entry.candidates, entry.corrections);
  const exchange = { ...asked, candidates, onSaved: (fact) => askAgain({ ...asked, fix: { fact, reply } }) };
  return element(
    "article.card",
    element(
      "div.actions",
      badge(...OUTCOMES[entry.outcome]),
      entry.fixed && badge("Fixed", "good"),
      entry.scope && badge(`Scope: ${entry.scope}`),
      hint(`Message ${entry.id}`, localTime(entry.time), entry.model, entry.shortened && "the log has only a part of this conversation"),
    ),
    earlierMessages(entry.messages),
    element("p.question", entry.question),
    element("div.answer", replyContent(reply)),
    candidateList(candidates, candidateActions(exchange)),
    element(
      "div.actions",
      button("Fix", () => correct(exchange), !entry.fixed && "primary"),
      button("Ask again", () => askAgain(asked)),
      button("Save as a test case", () => saveCase(exchange)),
      button(entry.fixed ? "Mark as not fixed" : "Mark as fixed", () => write("POST", `hits/${entry.id}`, { fixed: !entry.fixed }), "plain"),
      button("Erase", () => erase(entry), "plain"),
    ),
  );
}

async function erase(entry) {
  if (await confirmed(`Erase message ${entry.id} from the log?`, "This cannot be undone.", "Erase")) await write("DELETE", `hits/${entry.id}`);
}

$("log-filters").oninput = $("log-new").onclick = action(reload);

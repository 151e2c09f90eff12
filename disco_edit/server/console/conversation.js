// Trying a conversation, and asking a message again after a fix.

import { call, parsed, send, write } from "./api.js";
import { candidateList, isUsed, withCorrections } from "./candidates.js";
import { saveCase } from "./cases.js";
import { candidateActions, correct } from "./correct.js";
import { $, badge, banner, counted, element, fill, folded, hint } from "./dom.js";
import { button } from "./feedback.js";
import { mentions } from "./follow-ups.js";
import { replyContent, replyTo, upstreamError } from "./replies.js";

const NAME_WORDS = 6; // a longer answer is seldom repeated word for word
let history = []; // the messages up to the last reply
let earlierFacts = []; // their subjects may be what a follow-up is about
let waiting; // the controller of the message that is being answered

export function earlierMessages(messages) {
  const said = ({ role, content }) => element("p", element("span.hint", `${role}: `), content);
  const earlier = messages.slice(0, -1);
  return earlier.length && folded(counted(earlier.length, "earlier message"), element("div.earlier", earlier.map(said)));
}

/** Ask a logged message, or one whose `fix` has been saved. The conversation goes on from it. */
export function askAgain(asked) {
  location.hash = "try";
  $("asking-scope").value = asked.scope;
  showSettings();
  ask({ ...asked, isRepeated: true });
}

/** `asked` has the `messages`, `scope` and `model`, and may have a `fix` and a log's `entry`. */
async function ask(asked) {
  waiting?.abort();
  const { signal } = (waiting = new AbortController());
  const { messages, scope, fix } = asked;
  const options = { body: { model: asked.model || $("model").value.trim(), messages }, scope, signal };
  const [before, after] = [element("div", hint("Waiting…")), element("div", hint("Waiting…"))];
  const outcome = element("div");
  const controls = element("div.actions", button("Cancel", () => waiting?.abort()));
  const turn = element(
    "article.card",
    asked.isRepeated && hint(fix ? `Asked again after saving fact ${fix.fact.id}` : "Asked again", asked.entry && `message ${asked.entry} of the log`),
    asked.isRepeated && earlierMessages(messages),
    element("p.question", messages.at(-1).content, scope && [" ", badge(`Scope: ${scope}`)]),
    element(
      "div.answers",
      element("div.answer.before", hint(fix ? "Before the fix" : "Without facts"), before),
      element("div.answer.after", hint(fix ? "After the fix" : "With facts"), after),
    ),
    outcome,
    controls,
  );
  $("turns").append(turn);
  $("send").disabled = true;
  requestAnimationFrame(() => turn.scrollIntoView({ block: "nearest" }));

  const failure = (error) => (signal.aborted ? { note: "Cancelled.", isCancelled: true } : { error: error.message });
  const shown = async (place, coming) => {
    const reply = await coming.catch(failure);
    fill(place, replyContent(reply));
    return reply;
  };
  const [gate, reply] = await Promise.all([
    call("POST", "explain", options).catch(failure),
    shown(after, replyTo("edited/chat/completions", options)),
    shown(before, fix ? Promise.resolve(fix.reply) : replyTo("unedited/chat/completions", options)),
  ]);
  if (waiting?.signal === signal) stopWaiting();
  if (!turn.isConnected) return; // the operator has started again

  const isAnswered = !reply.error && !reply.isCancelled;
  const candidates = withCorrections(gate.candidates ?? [], reply.corrections);
  const onSaved = (fact) => askAgain({ ...asked, fix: { fact, reply } });
  const exchange = { messages, scope, candidates, earlierFacts, onSaved };
  if (isAnswered) {
    history = [...messages, { role: "assistant", content: reply.text.trim() ? reply.text : reply.note || "(no reply)" }];
    earlierFacts = [...candidates.map((one) => one.fact), ...earlierFacts];
  } else if (!asked.isRepeated && !$("message").value) {
    $("message").value = messages.at(-1).content;
  }
  fill(
    outcome,
    fix && isAnswered && gate.candidates && verdict(fix.fact, candidates, reply),
    gate.candidates ? candidateList(candidates, candidateActions(exchange)) : gate.error !== reply.error && gate.error && banner("error", gate.error),
  );
  fill(
    controls,
    gate.candidates && button("Correct this answer", () => correct(exchange), isAnswered && !fix && "primary"),
    asked.entry && isAnswered && markButton(asked.entry, fix && "primary"),
    button("Ask again", () => askAgain({ ...asked, model: asked.entry && isAnswered ? asked.model : "" })),
    gate.candidates && button("Save as a test case", () => saveCase(exchange)),
  );
  turn.scrollIntoView({ block: "nearest" });
}

function stopWaiting() {
  waiting = undefined;
  $("send").disabled = false;
}

function verdict(fact, candidates, reply) {
  const used = candidates.filter(isUsed).map((one) => one.fact.id).filter(Boolean);
  if (!used.includes(fact.id)) {
    const instead = used.length ? ` It got fact ${used.join(" and ")}.` : "";
    return banner("warning.verdict", `Fact ${fact.id} was saved, but this message did not get it.${instead}`);
  }
  const isAskedFor = fact.target && candidates.some((one) => one.fact.id === fact.id && one.need === "answer");
  if (isAskedFor && fact.target.split(/\s+/).length <= NAME_WORDS && !mentions(reply.text, fact.target)) {
    return banner("warning.verdict", `The message got fact ${fact.id}, but the reply does not contain “${fact.target}”.`);
  }
  return banner("good.verdict", `The message got fact ${fact.id}.`);
}

function markButton(entry, style) {
  const mark = async () => {
    await write("POST", `hits/${entry}`, { fixed: true });
    made.replaceWith(badge("Marked as fixed", "good"));
  };
  const made = button("Mark as fixed", mark, style);
  return made;
}

/** The list comes from the upstream, so its refusal says nothing about the operator's key. */
export async function listModels() {
  const reply = await send("GET", "v1/models").catch(() => null);
  const raw = (await reply?.blob.text()) ?? "";
  const listed = reply?.ok && parsed(raw)?.data;
  const names = Array.isArray(listed) ? listed.map((one) => one?.id).filter(Boolean) : [];
  fill($("models"), names.map((name) => element("option", name)));
  $("model").value ||= names[0] ?? "";
  const why = reply && !reply.ok ? upstreamError(reply.status, raw) : "";
  fill($("model-problem"), !names.length && `No model is listed, so type its name. ${why}`);
  $("settings").open ||= !names.length;
  showSettings();
}

function showSettings() {
  const scope = $("asking-scope").value.trim();
  const parts = [$("model").value.trim(), scope && `scope ${scope}`].filter(Boolean);
  fill($("settings-summary"), parts.length && `(${parts.join(", ")})`);
}

$("settings").oninput = showSettings;
$("ask").onsubmit = (event) => {
  event.preventDefault();
  const [content, system] = [$("message").value, $("system").value.trim()];
  if (waiting || !content.trim()) return;
  const earlier = system ? [{ role: "system", content: system }, ...history.filter((turn) => turn.role !== "system")] : history;
  $("message").value = "";
  ask({ messages: [...earlier, { role: "user", content }], scope: $("asking-scope").value.trim() });
};
$("system").oninput = () => (history = history.filter((turn) => turn.role !== "system"));
$("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("ask").requestSubmit();
};
$("restart").onclick = () => {
  waiting?.abort();
  stopWaiting();
  [history, earlierFacts] = [[], []];
  fill($("turns"));
};

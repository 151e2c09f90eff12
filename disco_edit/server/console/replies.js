// Asking the model, and showing whatever comes back. An upstream may send anything.

import { checked, parsed, send } from "./api.js";
import { badge, banner, element } from "./dom.js";

const SHOWN = 1000; // characters of a body that is not understood

/** The reply's `text`, with `cut`, `corrections` and a `note`, or an `error`. */
export async function replyTo(path, options) {
  const reply = await send("POST", path, options);
  if (!reply.headers.has("disco-edit-backend")) await checked(reply);
  const raw = await reply.blob.text();
  const body = parsed(raw);
  if (!reply.ok || body?.error) return { error: upstreamError(reply.status, raw) };
  const { message, finish_reason: finish } = body?.choices?.[0] ?? {};
  if (!message) return { error: `The upstream's reply is not a chat completion: ${excerpt(raw)}` };
  const parts = Array.isArray(message.content) ? message.content : [{ text: message.content }];
  const joined = (name) => parts.map((part) => (typeof part?.[name] === "string" ? part[name] : "")).join("");
  const refusal = message.refusal || joined("refusal");
  const calls = Array.isArray(message.tool_calls) ? message.tool_calls.map((call) => call?.function?.name) : [];
  const note =
    (refusal && `The model refused: ${refusal}`) ||
    (finish === "content_filter" && "The upstream's content filter stopped this reply.") ||
    (calls.length && `The model called a tool: ${calls.join(", ")}`);
  const { corrections = [], quoted } = body.disco_edit ?? {};
  return { text: joined("text"), cut: finish === "length", note, corrections, quoted };
}

export function upstreamError(status, raw) {
  const body = parsed(raw);
  const said = [body?.error?.message, body?.error, body?.message, body?.detail].find((one) => typeof one === "string");
  return `The upstream answered with ${status < 300 ? "an error" : `status ${status}`}: ${excerpt(said ?? raw)}`;
}

const excerpt = (text) => (text.length > SHOWN ? `${text.slice(0, SHOWN)}…` : text.trim() || "(an empty body)");

export function replyContent({ text = "", cut, note, error, quoted }) {
  const isEmpty = !text.trim();
  return [
    !isEmpty && element("p.reply", text),
    isEmpty && !note && !error && element("p.hint", "The reply is empty."),
    cut && badge("Cut off at the token limit", "warning"),
    quoted && badge("The fact's own words"),
    note && banner("warning", note),
    error && banner("error", error),
  ];
}

// Signing in, switching between the pages, and following changes that are made elsewhere.

import { ServerError, accepted, get, send, server, storeKey, storedKey } from "./api.js";
import { listModels } from "./conversation.js";
import { $, fill } from "./dom.js";
import { facts } from "./facts.js";
import { action, report } from "./feedback.js";
import { writes } from "./history.js";
import "./imports.js";
import { entries, showLogStatus, showNewest } from "./log.js";

const POLL_MS = 2000;
const LISTS = { facts, history: writes, log: entries };
const VIEWS = [...document.querySelectorAll("[data-view]")];
const main = document.querySelector("main");
const signInProblem = $("sign-in").querySelector(".problem");
let revision;

function currentView() {
  const name = location.hash.slice(1);
  return VIEWS.some((view) => view.dataset.view === name) ? name : "try";
}

function refresh() {
  if (!main.hidden) LISTS[currentView()]?.load().catch(report);
}

// Pages are only hidden, so that they keep what was typed into them.
function showView() {
  const name = currentView();
  for (const view of VIEWS) view.hidden = view.dataset.view !== name;
  for (const link of $("tabs").children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  if (name === "log") showNewest();
  refresh();
}

function showSignIn(problem) {
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  main.hidden = $("tabs").hidden = $("sign-out").hidden = $("offline").hidden = true;
  $("sign-in").hidden = false;
  fill(signInProblem, problem);
  $("key").focus();
}

function showConsole() {
  main.hidden = $("tabs").hidden = false;
  $("sign-in").hidden = true;
  $("sign-out").hidden = !storedKey();
  showView();
  listModels();
}

async function checkStatus() {
  if (!$("sign-in").hidden) return;
  try {
    const status = await get("status");
    $("offline").hidden = true;
    showLogStatus(status.log, currentView() === "log");
    if (main.hidden) showConsole();
    else if (status.revision !== revision) refresh();
    revision = status.revision;
  } catch (error) {
    if (!error.wantsKey) fill($("offline"), `${error.message} Trying again…`).hidden = false;
  }
}

async function poll() {
  if (!document.hidden) await checkStatus();
  setTimeout(poll, POLL_MS);
}

async function signIn() {
  const key = $("key").value.trim();
  try {
    if (/[^ -~]/.test(key)) throw new ServerError("", 401); // no key has these, and no header can
    await accepted(await send("GET", "status", { key }));
  } catch (error) {
    return fill(signInProblem, error.status === 401 ? "That key is wrong." : error.message);
  }
  storeKey(key);
  $("key").value = "";
  $("sign-in").hidden = true;
  await checkStatus();
}

$("sign-in").onsubmit = action(signIn);
$("sign-out").onclick = () => {
  sessionStorage.clear();
  location.reload(); // it also takes the facts and the conversations off the page
};
server.addEventListener("refused", () => {
  if (!$("sign-in").hidden) return;
  showSignIn(storedKey() && "The server no longer accepts your key.");
  storeKey(null);
});
server.addEventListener("written", refresh);
addEventListener("hashchange", showView);
document.addEventListener("visibilitychange", () => document.hidden || checkStatus());
await checkStatus();
setTimeout(poll, POLL_MS);

// Telling the operator what happened: notices, dialogs, and buttons that show their failures.

import { $, element, fill } from "./dom.js";

const PASSING_MS = 6000;

/** Good news goes away by itself. Warnings and errors stay until they are closed. */
export function notify(kind, ...content) {
  const close = Object.assign(element("button.plain", "✕"), { ariaLabel: "Close this notice" });
  const notice = element(`div.notice.banner.${kind}`, element("div.text", ...content), close);
  close.onclick = () => notice.remove();
  for (const old of [...$("notices").children]) {
    if (old.matches(".good") || old.textContent === notice.textContent) old.remove();
  }
  $("notices").append(notice);
  if (kind === "good") setTimeout(close.onclick, PASSING_MS);
  return notice;
}

/** An open dialog would cover a notice, so it shows the error itself. */
export function report(error) {
  if (error.name === "AbortError") return;
  const place = document.querySelector("dialog[open] .problem");
  if (place) fill(place, error.message).scrollIntoView({ block: "nearest" });
  else notify("error", error.message);
}

/** An event handler that disables its button while it runs, and shows a failure. */
export function action(run) {
  return async (event) => {
    event.preventDefault();
    const pressed = event.submitter ?? (event.type === "click" ? event.currentTarget : {});
    pressed.disabled = true;
    try {
      await run();
    } catch (error) {
      report(error);
    }
    pressed.disabled = false;
  };
}

export function button(label, run, style) {
  const made = element(style ? `button.${style}` : "button", label);
  return Object.assign(made, { type: "button", onclick: action(run) });
}

export function openDialog(dialog) {
  dialog.querySelector(".problem")?.replaceChildren();
  dialog.showModal();
}

/** Runs a dialog's write. The dialog cannot be closed meanwhile, since that would not stop it. */
export async function saving(dialog, write) {
  const buttons = dialog.querySelectorAll("button");
  dialog.oncancel = (event) => event.preventDefault();
  for (const one of buttons) one.disabled = true;
  try {
    return await write();
  } finally {
    dialog.oncancel = null;
    for (const one of buttons) one.disabled = false;
  }
}

export function confirmed(title, text, label) {
  const dialog = $("confirm-dialog");
  fill($("confirm-title"), title);
  fill($("confirm-text"), text);
  fill($("confirm"), label);
  dialog.returnValue = "";
  openDialog(dialog);
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

for (const close of document.querySelectorAll("[data-close]")) {
  close.onclick = () => close.closest("dialog").close();
}

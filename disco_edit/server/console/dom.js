// Building the page. Text enters it only as text nodes, so it is never read as markup.

export const $ = (id) => document.getElementById(id);

/** `spec` is a tag with its classes, such as "p.hint". Children that are falsy are left out. */
export function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.classList.add(...classes);
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat().filter(Boolean));
  return parent;
}

export const hint = (...parts) => element("p.hint", parts.filter(Boolean).join(" · "));
export const badge = (text, kind) => element(kind ? `span.badge.${kind}` : "span.badge", text);
export const banner = (kind, ...children) => element(`p.banner.${kind}`, ...children);
export const item = (text, ...controls) => element("li", element("div.text", text), ...controls);
export const folded = (title, ...children) => element("details", element("summary", title), ...children);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const localTime = (time) => time && new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const lines = (text) => text.split("\n").filter((line) => line.trim());

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(element("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

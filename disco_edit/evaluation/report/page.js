// The list of cases. Data enters the page only as text nodes.
const PAGE = 50;
const [data, run, problem, search, count, list, more] =
  ["data", "run", "problem", "search", "count", "list", "more"].map((id) => document.getElementById(id));
const cases = JSON.parse(data.textContent);
let matches = [];

function element(tag, children, className = "") {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function tokens(trace) {
  const row = (tag, cells) => element("tr", cells.map((cell) => element(tag, [cell])));
  const rows = trace.map(([token, edited, original, clamp]) => {
    const contrast = original === null ? ["-", "-"] : [original.toFixed(4), (edited - original).toFixed(4)];
    return row("td", [JSON.stringify(token), edited.toFixed(4), ...contrast, clamp]);
  });
  return element("table", [row("th", ["token", "p(edited)", "p(original)", "Δ", "clamp"]), ...rows]);
}

function item(line) {
  const heading = element("summary", [
    element("span", [line.kind], "kind"),
    `${line.question} `,
    element("b", [line.answer]),
    ...line.problems.map((name) => element("span", [name], "problem")),
  ]);
  const facts = ["edit", "before", "answer", "gold"]
    .filter((key) => line[key])
    .flatMap((key) => [element("dt", [key]), element("dd", [line[key]])]);
  const table = line.trace.length ? [element("div", [tokens(line.trace)], "scroll")] : [];
  return element("details", [heading, element("dl", facts), ...table], "case");
}

function showMore() {
  list.append(...matches.slice(list.children.length, list.children.length + PAGE).map(item));
  more.hidden = list.children.length === matches.length;
}

function filter() {
  const every = cases[run.selectedIndex];
  const wanted = search.value.toLowerCase();
  matches = every.filter(
    (line) =>
      (!problem.value || line.problems.includes(problem.value)) &&
      [line.kind, line.edit, line.question, line.answer, line.gold].some((text) => text.toLowerCase().includes(wanted)),
  );
  count.textContent = `${matches.length} of ${every.length}`;
  list.replaceChildren();
  showMore();
}

for (const control of [run, problem, search]) control.addEventListener("input", filter);
more.addEventListener("click", showMore);
filter();

// Sorting, filtering, and opening a row. Users' text reaches the page only as text nodes.

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

const data = JSON.parse($("#data").textContent);
const [body, detail, tip] = [$("tbody"), $("#detail"), $("#tip")];
const rows = $$("tr", body); // in the model's order, however the table is sorted
const nameOf = (row) => row.cells[1].textContent;
const verdictOf = (row) => row.cells[2].textContent;
const shownRows = () => $$("tr:not([hidden])", body);
let opened = null;

// The table

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  $("th[aria-sort]").removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = heading.classList.contains("number")
    ? (a, b) => a - b
    : new Intl.Collator("en", { numeric: true }).compare;
  const keyed = rows.map((row) => {
    const cell = row.cells[heading.cellIndex];
    return [cell.dataset.key ?? cell.textContent, row];
  });
  // What was not measured goes last either way.
  keyed.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b));
  body.replaceChildren(); // moving rows within a table is far slower than adding them
  for (const [, row] of keyed) body.append(row);
  $(".scroller").scrollTop = 0;
  makeTabStop(shownRows()[0]);
}

function filter() {
  const words = $("#filter").value.toLowerCase().split(/\s+/);
  const verdict = $("#verdict").value;
  for (const row of rows) {
    const name = nameOf(row).toLowerCase();
    const matches = words.every((word) => name.includes(word));
    row.hidden = !matches || (verdict !== "" && verdictOf(row) !== verdict);
  }
  const [shown, count] = [shownRows(), $("#count")];
  count.value = `${shown.length} of ${rows.length} ${count.dataset.noun}${rows.length === 1 ? "" : "s"}`;
  makeTabStop(shown[0]);
}

// The rows are one stop for the Tab key, and the arrow keys move within them.
function makeTabStop(row) {
  for (const button of $$('[tabindex="0"]', body)) button.tabIndex = -1;
  if (row) $("button", row).tabIndex = 0;
}

function focusRow(row) {
  makeTabStop(row);
  $("button", row).focus();
}

body.addEventListener("keydown", (event) => {
  const move = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity, End: Infinity };
  if (!(event.key in move)) return;
  event.preventDefault();
  const shown = shownRows();
  const target = shown.indexOf(event.target.closest("tr")) + move[event.key];
  focusRow(shown[Math.max(0, Math.min(target, shown.length - 1))]);
});
$("thead").addEventListener("click", (event) => sortBy(event.target.closest("th")));
$("#filter").addEventListener("input", filter);
$("#verdict").addEventListener("input", filter);

// One row's pictures

function openRow(position) {
  const [row, { explanation, facts }] = [rows[position], data.rows[position]];
  opened = position;
  tip.hidden = true;
  setName($("#name"), nameOf(row));
  $("#label").replaceChildren(...row.cells[2].cloneNode(true).childNodes);
  $("#explanation").textContent = explanation;
  $$(".facts b").forEach((slot, i) => (slot.textContent = facts[i]));
  if (!detail.open) detail.showModal();
  drawPanels();
}

function drawPanels() {
  $$(".panels figure").forEach((figure, i) => {
    const picture = data.rows[opened].pictures[i];
    $("h3", figure).textContent = picture.title;
    draw($(".picture", figure), picture, 0.4);
    $("figcaption", figure).hidden = Boolean($(".empty", figure));
  });
}

function step(by) {
  const order = rows[opened].hidden ? $$("tr", body) : shownRows();
  openRow(Number(order.at((order.indexOf(rows[opened]) + by) % order.length).dataset.open));
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-open]");
  if (opener && body.contains(opener)) focusRow(opener);
  if (opener) openRow(Number(opener.dataset.open));
  else if (target.dataset.step) step(Number(target.dataset.step));
  else if (target === detail || "close" in target.dataset) detail.close();
});
detail.addEventListener("keydown", ({ key }) => {
  if (key === "ArrowLeft" || key === "ArrowRight") step(key === "ArrowLeft" ? -1 : 1);
});
detail.addEventListener("close", () => {
  if (body.contains(document.activeElement) && !rows[opened].hidden) focusRow(rows[opened]);
});

// The pictures of the whole result

function drawFigure(box) {
  const find = draw(box, data.figures[box.dataset.figure], 0.27);
  const svg = $("svg", box);
  if (!svg) return;
  const chosen = element("path", { class: "chosen" });
  const under = ({ clientX, clientY }) => {
    const corner = svg.getBoundingClientRect();
    return find(clientX - corner.left, clientY - corner.top);
  };
  const point = (found, event) => {
    svg.style.cursor = found ? "pointer" : "";
    tip.hidden = !found;
    if (!found) return chosen.remove();
    chosen.setAttribute("d", found.outline);
    found.within.append(chosen);
    const row = rows[found.row];
    const first = `${$("thead th:nth-child(4)").textContent} ${row.cells[3].textContent}`;
    tip.textContent = `${nameOf(row)}\n${found.here ?? `${first}, ${verdictOf(row)}`}`;
    tip.style.left = "0"; // so that it takes its full width before it is measured
    tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${event.clientY - tip.offsetHeight - 12}px`;
  };
  svg.addEventListener("pointermove", (event) => point(under(event), event));
  svg.addEventListener("pointerleave", () => point(null));
  svg.addEventListener("click", (event) => under(event) && openRow(under(event).row));
}

let drawnAt = null;
function drawAll() {
  if (drawnAt === innerWidth) return; // a phone resizes the height as it scrolls
  drawnAt = innerWidth;
  $$("[data-figure]").forEach(drawFigure);
  if (detail.open) drawPanels();
}

// A long name wraps after a dot, not in the middle of a word.
function setName(node, name = node.textContent) {
  const parts = name.split(/(?<=[./])/);
  node.replaceChildren(...parts.flatMap((part) => [part, document.createElement("wbr")]));
}

for (const node of $$("h1, [data-open] button, button[data-open]")) setName(node);
addEventListener("resize", drawAll);
filter();
drawAll();

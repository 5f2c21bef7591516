"use strict";
// Only the rows in view exist in the document, and all of a ledger's text enters it as text.

const ROW = 24, NARROWEST = 24, WIDEST = 130, SPARE_ROWS = 10, SECOND = 1e9;
const KINDS = [
  "messages", "collectives", "faults", "firewall", "external", "own events", "run", "routine",
];
const byId = (id) => document.getElementById(id);
const { manifest, recordCount, lanes: allLanes, rows } = JSON.parse(byId("data").textContent);
const scroller = byId("scroller"), canvas = byId("canvas"), heads = byId("heads");
const hiddenKinds = new Set(["routine"]);
let shown = [], spans = [], lanes = new Map(), laneWidth = WIDEST, chosen = null;

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function svg(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  parent?.append(element);
  return element;
}

// An agent's exact name finds that agent's rows, so that "student-1" leaves "student-10" out.
function matches(row, term) {
  if (allLanes.includes(term)) return row.lanes.includes(term) || row.to.includes(term);
  row.haystack ??= [row.who, row.text, JSON.stringify(row.records[0].event)].join(" ").toLowerCase();
  return row.haystack.includes(term);
}

// The place among the shown rows of the first one at or after this row of the ledger.
function placeOf(index) {
  let low = 0, high = shown.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (shown[middle].index < index) low = middle + 1; else high = middle;
  }
  return low;
}

function applyFilter() {
  const terms = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  shown = rows.filter((row) => !hiddenKinds.has(row.kind) && terms.every((t) => matches(row, t)));
  spans = shown.flatMap((row, from) => {
    if (row.until === undefined) return [];
    return { row, from, to: row.until < 0 ? shown.length : placeOf(row.until + 1) - 1 };
  });
  const used = new Set(shown.flatMap((row) => [...row.lanes, ...row.to]));
  const names = allLanes.filter((name) => !terms.length || used.has(name));
  lanes = new Map(names.map((name, place) => [name, place]));
  byId("count").textContent =
    `${shown.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
  layOut();
  scroller.scrollTop = chosen ? placeOf(chosen.index) * ROW - scroller.clientHeight / 2 : 0;
  draw();
}

function layOut() {
  const words = html("div", "words", html("span", "time", "time"), "what happened");
  heads.replaceChildren(words);
  canvas.style.height = `${shown.length * ROW}px`;
  const room = scroller.clientWidth - words.offsetWidth;
  laneWidth = Math.max(NARROWEST, Math.min(WIDEST, Math.floor(room / (lanes.size || 1))));
  const longest = Math.max(0, ...[...lanes.keys()].map((name) => name.length));
  heads.className = laneWidth < longest * 8 ? "narrow" : "";
  scroller.style.setProperty("--lane", `${laneWidth}px`);
  canvas.style.minWidth = `${words.offsetWidth + lanes.size * laneWidth}px`;
  for (const name of lanes.keys()) {
    const head = heads.appendChild(html("div", "head", name));
    head.title = `Show only ${name}`;
    head.onclick = () => {
      byId("filter").value = byId("filter").value === name ? "" : name;
      applyFilter();
    };
  }
}

function draw() {
  const first = Math.max(0, Math.floor(scroller.scrollTop / ROW) - SPARE_ROWS);
  const end = Math.min(shown.length, first + Math.ceil(scroller.clientHeight / ROW) + 2 * SPARE_ROWS);
  const height = Math.max(0, end - first) * ROW;
  const picture = svg(null, "svg", { width: lanes.size * laneWidth, height });
  picture.style.top = `${first * ROW}px`;
  const y = (place) => (place - first + 0.5) * ROW;
  for (const name of lanes.keys()) {
    svg(picture, "line", { class: "lane", x1: x(name), x2: x(name), y1: 0, y2: height });
  }
  for (const { row, from, to } of spans) {
    if (to >= first && from < end) {
      drawSpan(picture, row, y(Math.max(from, first - 1)), y(Math.min(to, end)));
    }
  }
  const elements = shown.slice(first, end).map((row, offset) => {
    drawMarks(picture, row, y(first + offset));
    return rowElement(row, first + offset);
  });
  canvas.replaceChildren(...elements, picture);
}

function x(name) {
  return (lanes.get(name) + 0.5) * laneWidth;
}

function drawSpan(picture, row, top, bottom) {
  const width = row.kind === "faults" ? Math.min(laneWidth - 2, 36) : 18;
  for (const name of row.lanes) {
    svg(picture, "rect", {
      class: "span", "data-kind": row.kind, rx: 5,
      x: x(name) - width / 2, y: top - 9, width, height: bottom - top + 18,
    });
  }
}

function drawMarks(picture, row, y) {
  const group = svg(picture, "g", { "data-kind": row.kind });
  const from = x(row.lanes[0]);
  if (row.to.length) {
    const ends = [from, ...row.to.map(x)];
    svg(group, "line", {
      class: row.late ? "arrow late" : "arrow",
      x1: Math.min(...ends), x2: Math.max(...ends), y1: y, y2: y,
    });
  }
  for (const name of row.to) {
    const tip = x(name), back = tip + (tip > from ? -9 : 9);
    svg(group, "path", {
      class: row.arrived.includes(name) ? "tip" : "tip lost",
      d: `M${tip} ${y}L${back} ${y - 4}V${y + 4}Z`,
    });
  }
  for (const at of row.lanes.map(x)) {
    if (row.kind === "faults") {
      svg(group, "path", { class: "mark", d: `M${at} ${y - 5}l5 5l-5 5l-5 -5Z` });
    } else if (row.kind === "firewall") {
      svg(group, "rect", { class: "mark", x: at - 4.5, y: y - 4.5, width: 9, height: 9 });
    } else {
      svg(group, "circle", { class: "mark", cx: at, cy: y, r: row.to.length ? 3 : 4 });
    }
  }
}

function rowElement(row, place) {
  const words = ["time", "who", "text"].map((field) => html("span", field, row[field]));
  const element = html("div", "row", html("div", "words", ...words));
  element.classList.toggle("chosen", row === chosen);
  element.classList.toggle("gap", place > 0 && row.nanos - shown[place - 1].nanos >= SECOND);
  element.dataset.kind = row.kind;
  element.title = row.text;
  element.style.top = `${place * ROW}px`;
  element.onclick = () => choose(row);
  return element;
}

function choose(row) {
  chosen = row;
  byId("details").hidden = !row;
  byId("records").replaceChildren(...(row?.records ?? []).flatMap((record, place) => {
    const parts = place === 0 && Array.isArray(record.event.content) ? record.event.content : [];
    return [
      html("h2", "", `Record ${record.logicalSequence}: ${record.event._tag}`),
      ...parts.filter((part) => part?.text).map((part) => html("blockquote", "", part.text)),
      html("pre", "", JSON.stringify(record, null, 2)),
    ];
  }));
  layOut();
  draw();
}

function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") choose(null);
  if (!step) return;
  event.preventDefault();
  const place = chosen ? placeOf(chosen.index) + step : Math.ceil(scroller.scrollTop / ROW);
  if (!shown[place]) return;
  const lowest = (place + 1) * ROW + heads.offsetHeight - scroller.clientHeight;
  scroller.scrollTop = Math.max(lowest, Math.min(scroller.scrollTop, place * ROW));
  choose(shown[place]);
}

rows.forEach((row, index) => Object.assign(row, { index, to: row.to ?? [], arrived: row.arrived ?? [] }));
document.title = byId("title").textContent = manifest.definitionId;
byId("about").textContent =
  `seed ${manifest.seed} · ${recordCount.toLocaleString("en")} records · ends at ${rows.at(-1)?.time}`;
scroller.style.setProperty("--time", `${rows.at(-1)?.time.length}ch`);
for (const kind of KINDS.filter((kind) => rows.some((row) => row.kind === kind))) {
  const box = Object.assign(html("input", ""), { type: "checkbox", checked: !hiddenKinds.has(kind) });
  box.onchange = () => {
    hiddenKinds[box.checked ? "delete" : "add"](kind);
    applyFilter();
  };
  byId("kinds").appendChild(html("label", "", box, kind)).dataset.kind = kind;
}
byId("filter").oninput = applyFilter;
byId("dismiss").onclick = () => choose(null);
scroller.onscroll = draw;
scroller.onkeydown = onKey;
window.onresize = () => { layOut(); draw(); };
applyFilter();

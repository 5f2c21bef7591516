"use strict";
// Turns one row into elements. All of a ledger's text enters the document as text, and what an
// agent wrote stands in an element of its own, in its own direction.

const LONGEST_QUOTE = 1200, MOST_LINES = 16, LONGEST_LABEL = 60, MARKS_HEIGHT = 24;

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function svg(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  parent?.append(element);
  return element;
}

function beginning(text, length) {
  return text.length <= length ? text : [...text.slice(0, length + 1)].slice(0, -1).join("");
}

function label(text) {
  return text.length <= LONGEST_LABEL ? text : `${beginning(text, LONGEST_LABEL)}…`;
}

// Only a text of pages is shortened in a row, and then the row says so.
function quoted(tag, text, whole) {
  if (!text) return [];
  const start = whole ? text : beginning(text, LONGEST_QUOTE).split("\n", MOST_LINES).join("\n");
  const rest = (text.length - start.length).toLocaleString("en");
  return [
    Object.assign(html(tag, "quote", start), { dir: "auto" }),
    start !== text && html("div", "more", `… and ${rest} more characters: click to read it all`),
  ];
}

function words(row, question, whole) {
  const tag = row.question && html("span", "question", `${row.question} `,
    row.quote !== question && html("bdi", "", whole ? question : label(question)));
  return html("div", "what",
    row.who && html("span", "who", row.who), " ", html("span", "text", row.text), " ", tag, " ",
    ...quoted("blockquote", row.quote, whole),
    ...row.notes.map((note) =>
      html("div", note.bad ? "note bad" : "note", `${note.text} `, ...quoted("span", note.quote, whole))));
}

// The lanes of one row. `x` gives a lane's place, or NaN if it is not shown.
function picture(row, bars, x, width) {
  const marks = svg(null, "svg", { width, height: MARKS_HEIGHT, "aria-hidden": true });
  const pieces = bars.flatMap((bar) => bar.lanes.filter((lane) => x(lane) >= 0).map((lane) => {
    const piece = html("div", "span");
    piece.classList.toggle("first", bar.index === row.index);
    piece.classList.toggle("last", bar.until === row.index);
    piece.dataset.kind = bar.kind;
    piece.style.left = `${x(lane)}px`;
    return piece;
  }));
  const group = svg(marks, "g", { "data-kind": row.kind }), y = MARKS_HEIGHT / 2;
  const from = x(row.lanes[0]);
  if (row.tips.length) {
    const ends = [from, ...row.tips.map((tip) => x(tip.lane))];
    svg(group, "line", {
      class: row.late ? "arrow late" : "arrow",
      x1: Math.min(...ends), x2: Math.max(...ends), y1: y, y2: y,
    });
  }
  for (const { lane, state } of row.tips) {
    const at = x(lane), back = at + (at > from ? -10 : 10);
    const cross = `M${at - 5} ${y - 5}l10 10m0 -10l-10 10`;
    const d = state === "lost" ? cross : `M${at} ${y}L${back} ${y - 4.5}V${y + 4.5}Z`;
    svg(group, "path", { class: `tip ${state}`, "data-lane": lane, d });
  }
  // A late arrival's sender does nothing at that time, so it gets no dot.
  for (const at of row.late ? [] : row.lanes.map(x)) {
    if (row.kind === "faults") {
      svg(group, "path", { class: "mark", d: `M${at} ${y - 5}l5 5l-5 5l-5 -5Z` });
    } else if (row.kind === "firewall") {
      svg(group, "rect", { class: "mark", x: at - 4.5, y: y - 4.5, width: 9, height: 9 });
    } else {
      svg(group, "circle", { class: "mark", cx: at, cy: y, r: row.tips.length ? 3 : 4 });
    }
  }
  return html("div", "lanes", ...pieces, marks);
}

// The legend is drawn by the code that draws the rows, so the two cannot disagree.
function legend() {
  const arrow = (state, late) => ({ kind: "messages", lanes: [0], tips: [{ lane: 1, state }], late });
  const mark = (kind) => ({ kind, lanes: [0.5], tips: [] });
  const bar = (kind) => ({ ...mark(kind), index: 0, until: 0 });
  return [
    [arrow("arrived"), "arrives now"],
    [arrow("later"), "arrives later"],
    [arrow("arrived", true), "sent earlier, arrives now"],
    [arrow("lost"), "never arrives, or does not count"],
    [bar("collectives"), "open question"],
    [bar("faults"), "fault in force"],
    [mark("firewall"), "firewall decision"],
    [mark("run"), "any other event"],
  ].map(([row, meaning]) => html("span", "symbol",
    picture(row, "until" in row ? [row] : [], (lane) => 6 + 26 * lane, 40), meaning));
}

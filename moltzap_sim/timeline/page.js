// Chooses which rows are shown, and keeps only those near the view in the document. Rows wrap, so
// their heights are not known in advance. They come in blocks, which are filled as they come near.

const BLOCK = 25, USUAL_HEIGHT = 36, NARROWEST = 32, WIDEST = 130, SECOND = 1e9;
const KINDS = [
  "messages", "collectives", "faults", "firewall", "external", "own events", "run", "routine",
];
const byId = (id) => document.getElementById(id);
const { title, about, lanes: allLanes, threads, rows } = JSON.parse(byId("data").textContent);
const scroller = byId("scroller"), canvas = byId("canvas"), heads = byId("heads");
const onPhone = matchMedia("(max-width: 720px)"), kindBoxes = new Map();
let shown = [], bars = [], lanes = new Map(), laneWidth = WIDEST, chosen = null;

const nearView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) (isIntersecting ? fill : empty)(target);
}, { root: scroller, rootMargin: "800px" });

// ---- Which rows are shown

const fold = (text) => text.normalize("NFC").toLowerCase();

// Words in quotation marks are a phrase. Any other quotation mark is looked for as it is.
function searchTerms(text) {
  const found = fold(text).matchAll(/"([^"\s][^"]*\s[^"]*)"(?!\S)|\S+/g);
  return [...found].map(([term, phrase]) => phrase ?? term);
}

// A search sees what a reader sees. An agent's name is a whole word: student-1 is not student-10.
function matches(row, term) {
  row.haystack ??= fold([
    row.who, row.text, row.quote, row.question, threads[row.question],
    ...row.notes.flatMap((note) => [note.text, note.quote]),
  ].join(" "));
  if (allLanes.includes(term)) {
    return lanesOf(row).includes(term) || row.haystack.split(/[^\p{L}\p{N}_-]+/u).includes(term);
  }
  return row.haystack.includes(term) ||
    (term.includes("_") && row.ids.some((id) => fold(id).startsWith(term)));
}

function lanesOf(row) {
  return [...row.lanes, ...row.tips.map((tip) => tip.lane)];
}

function applyChoices() {
  const terms = searchTerms(byId("filter").value), thread = byId("thread").value;
  const wanted = rows.filter((row) => kindBoxes.get(row.kind).checked);
  shown = wanted.filter((row) =>
    (!thread || row.threads.includes(thread)) && terms.every((term) => matches(row, term)));
  // A fault explains the rows that it covers, so its bar stays when its own row is left out.
  bars = [...wanted.filter((row) => row.kind === "faults"), ...shown.filter((row) => row.kind !== "faults")]
    .filter((row) => row.until !== undefined);
  const used = new Set(shown.flatMap(lanesOf));
  const names = allLanes.filter((name) => !(terms.length || thread) || used.has(name));
  lanes = new Map(names.map((name, place) => [name, place]));
  byId("count").textContent =
    `${shown.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
  byId("nothing").hidden = shown.length > 0;
  if (!shown.includes(chosen)) showDetails(null);
  layOut(chosen ?? shown[0]);
}

// The choices live in the address, so Back, Reload and a link all show what their controls say.
function onChoice() {
  const hide = [...kindBoxes].filter(([, box]) => !box.checked).map(([kind]) => kind).join();
  const choices = { search: byId("filter").value, only: byId("thread").value, hide };
  applyChoices();
  history.replaceState(null, "", `#${new URLSearchParams(choices)}`);
}

function readAddress() {
  const choices = new URLSearchParams(location.hash.slice(1)), only = choices.get("only");
  const hidden = (choices.get("hide") ?? "routine").split(",");
  byId("filter").value = choices.get("search") ?? "";
  byId("thread").value = Object.hasOwn(threads, only) ? only : "";
  for (const [kind, box] of kindBoxes) box.checked = !hidden.includes(kind);
  applyChoices();
}

// ---- Putting them on the page

function layOut(anchor, offset = 0) {
  const caption = html("div", "words", html("span", "time", "time"), "what happened");
  heads.replaceChildren(caption);
  nearView.disconnect();
  canvas.replaceChildren();
  scroller.style.setProperty("--view", `${scroller.clientWidth}px`);
  const room = scroller.clientWidth - (onPhone.matches ? 0 : caption.offsetWidth);
  laneWidth = Math.max(NARROWEST, Math.min(WIDEST, Math.floor(room / (lanes.size || 1))));
  const longest = Math.max(0, ...[...lanes.keys()].map((name) => name.length));
  heads.className = laneWidth < Math.min(longest * 7.5, 70) ? "upright" : "";
  scroller.style.setProperty("--lane", `${laneWidth}px`);
  scroller.style.setProperty("--lanes", `${lanes.size * laneWidth}px`);
  for (const name of lanes.keys()) {
    const head = heads.appendChild(html("button", "head", html("span", "", name)));
    head.title = `Show only ${name}`;
    head.onclick = () => {
      byId("filter").value = byId("filter").value === name ? "" : name;
      onChoice();
    };
  }
  for (let first = 0; first < shown.length; first += BLOCK) {
    const block = Object.assign(html("div"), { first });
    block.style.height = `${Math.min(BLOCK, shown.length - first) * USUAL_HEIGHT}px`;
    nearView.observe(canvas.appendChild(block));
  }
  if (anchor) scroller.scrollTop += elementOf(anchor).getBoundingClientRect().top - viewTop() - offset;
}

// Lay the same rows out again, with the chosen one, or else the first in view, where it was.
function keepingPlace(change) {
  const inView = rowsInView(), anchor = inView.find((each) => each.row === chosen) ?? inView[0];
  const offset = anchor ? anchor.getBoundingClientRect().top - viewTop() : 0;
  change();
  layOut(anchor?.row, offset);
}

function fill(block) {
  if (!block || block.firstChild) return;
  const some = shown.slice(block.first, block.first + BLOCK);
  const covers = (bar, from, to) => bar.index <= to && (bar.until < 0 || bar.until >= from);
  const near = bars.filter((bar) => covers(bar, some[0].index, some.at(-1).index));
  const x = (lane) => (lanes.get(lane) + 0.5) * laneWidth;
  block.style.height = "";
  block.append(...some.map((row, offset) => {
    const over = near.filter((bar) => covers(bar, row.index, row.index));
    const element = html("div", "row",
      html("div", "words", html("span", "time", row.time), words(row, threads[row.question])),
      picture(row, over, x, lanes.size * laneWidth));
    element.classList.toggle("chosen", row === chosen);
    element.classList.toggle("gap", row.nanos - shown[block.first + offset - 1]?.nanos >= SECOND);
    element.dataset.kind = row.kind;
    element.onclick = () => getSelection().isCollapsed && choose(row);
    return Object.assign(element, { row });
  }));
}

function empty(block) {
  if (!block.firstChild) return;
  block.style.height = `${block.getBoundingClientRect().height}px`;
  block.replaceChildren();
}

// Its neighbours are filled too, so that it does not move when they would have been.
function elementOf(row) {
  const place = shown.indexOf(row), block = Math.floor(place / BLOCK);
  for (const near of [block - 1, block, block + 1]) fill(canvas.children[near]);
  return canvas.children[block].children[place % BLOCK];
}

function viewTop() {
  return scroller.getBoundingClientRect().top + heads.offsetHeight;
}

function rowsInView() {
  const top = viewTop(), bottom = scroller.getBoundingClientRect().top + scroller.clientHeight;
  const inView = (element) => {
    const box = element.getBoundingClientRect();
    return box.bottom > top + 4 && box.top < bottom - 4;
  };
  [...canvas.children].filter(inView).forEach(fill);
  return [...canvas.querySelectorAll(".row")].filter(inView);
}

// ---- The chosen row

function choose(row) {
  if (!row === !chosen) {
    showDetails(row);
  } else {
    chosen = row ?? chosen; // it stays in its place while the details open or close
    keepingPlace(() => showDetails(row));
  }
  canvas.querySelector(".chosen")?.classList.remove("chosen");
  if (!row) return;
  const element = elementOf(row), { top, bottom } = element.getBoundingClientRect();
  const below = bottom - scroller.getBoundingClientRect().top - scroller.clientHeight;
  element.classList.add("chosen");
  scroller.scrollTop += Math.min(top - viewTop(), Math.max(0, below));
}

function showDetails(row) {
  chosen = row;
  byId("details").hidden = !row;
  if (!row) return;
  const only = row.threads.map((key) => {
    const button = html("button", "", `Show only ${key === row.question ? key : threads[key]}`);
    button.onclick = () => {
      [byId("thread").value, byId("filter").value] = [key, ""];
      onChoice();
    };
    return button;
  });
  const arrivals = row.tips.filter((tip) => tip.state === "arrived" && !row.late);
  byId("records").dataset.kind = row.kind;
  byId("records").replaceChildren(
    html("h2", "", row.time),
    words(row, threads[row.question], true),
    ...arrivals.map((tip) => html("div", "note", `reaches ${tip.lane} at ${tip.time}`)),
    html("p", "", ...only),
    html("details", "", html("summary", "", "The ledger's records"),
      ...row.records.map((record) => html("pre", "", record))));
  byId("details").scrollTop = 0;
}

// An arrow key moves on from the chosen row if that is in view, and else starts from the view.
function step(by) {
  const inView = rowsInView().map((element) => element.row);
  const next = inView.includes(chosen) ? shown[shown.indexOf(chosen) + by] : inView.at(by > 0 ? 0 : -1);
  if (next) choose(next);
}

function onKey(event) {
  const typing = event.target === byId("filter"), page = 0.9 * (scroller.clientHeight - heads.offsetHeight);
  const action = {
    ArrowDown: () => step(1),
    ArrowUp: () => step(-1),
    PageDown: () => scroller.scrollBy(0, page),
    PageUp: () => scroller.scrollBy(0, -page),
    Home: !typing && (() => scroller.scrollTo(0, 0)),
    End: !typing && shown.length && (() => elementOf(shown.at(-1)).scrollIntoView(false)),
    Escape: chosen && (() => choose(null)),
  }[event.key];
  if (!action || event.target === byId("thread") || event.isComposing || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
}

// ---- Starting up

rows.forEach((row, index) => {
  row.index = index;
  for (const list of ["notes", "tips", "threads", "ids"]) row[list] ??= [];
});
document.title = byId("title").textContent = title;
byId("about").textContent = about;
scroller.style.setProperty("--time", `${rows.at(-1)?.time.length ?? 4}ch`);
for (const kind of KINDS.filter((kind) => rows.some((row) => row.kind === kind))) {
  const box = Object.assign(html("input"), { type: "checkbox", autocomplete: "off", onchange: onChoice });
  const choice = html("label", "", box, kind);
  choice.dataset.kind = kind;
  byId("count").before(choice);
  kindBoxes.set(kind, box);
}
for (const [heading, isQuestion] of [["Conversations", false], ["Questions", true]]) {
  const group = Object.assign(html("optgroup"), { label: heading });
  for (const [key, name] of Object.entries(threads)) {
    if (key.includes(",") !== isQuestion) group.append(new Option(isQuestion ? `${key} ${label(name)}` : name, key));
  }
  if (group.firstChild) byId("thread").append(group);
}
byId("symbols").append(...legend());
byId("legend").open = !onPhone.matches && innerHeight > 600;
byId("filter").oninput = byId("thread").onchange = onChoice;
byId("dismiss").onclick = () => choose(null);
document.onkeydown = onKey;
window.onresize = () => keepingPlace(() => {});
window.onhashchange = readAddress;
readAddress();

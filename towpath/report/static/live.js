// What the review page does in the browser: it keeps drafts, sends forms, takes comments on lines, and follows the run.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, properties = {}, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const run = document.getElementById("run");
const asJson = { accept: "application/json" };

function tell(...parts) {
  document.getElementById("told").replaceChildren(...(parts.length ? [make("p", {}, ...parts)] : []));
}

// Drafts. They outlive a reload and a new wait, and go only once they have been sent.

const keyed = (key) => `towpath ${document.body.dataset.viewer} ${key}`;
const recall = (key, otherwise) => JSON.parse(sessionStorage.getItem(keyed(key))) ?? otherwise;
const remember = (key, value) => sessionStorage.setItem(keyed(key), JSON.stringify(value));
const isTicked = (field) => ["radio", "checkbox"].includes(field.type);
const nameOf = (field) => [field.name, isTicked(field) && field.value, field.dataset.of].join(" ");
const fieldsOf = (form) => all("textarea, input:not([type=hidden])", form);

document.addEventListener("input", ({ target }) => {
  const form = target.closest("form[data-draft]");
  if (!form) return;
  const changed = isTicked(target) ? fieldsOf(form).filter(isTicked) : [target];
  const values = changed.map((field) => [nameOf(field), isTicked(field) ? field.checked : field.value]);
  remember(form.dataset.draft, { ...recall(form.dataset.draft, {}), ...Object.fromEntries(values) });
});

function restoreDrafts(within) {
  for (const form of all("form[data-draft]", within)) {
    const draft = recall(form.dataset.draft, {});
    for (const field of fieldsOf(form).filter((one) => nameOf(one) in draft)) {
      field[isTicked(field) ? "checked" : "value"] = draft[nameOf(field)];
    }
  }
}

// Comments on lines. All of them are listed in the form, whether or not their lines are still on the page.

let commentsKey = "";
let comments = [];
const placeOf = (row) => ({
  path: row.closest("table").dataset.path,
  line: Number(row.dataset.line),
  removed: row.classList.contains("removed"),
  code: row.cells[2].textContent,
});
const isAt = (comment, place) => Object.entries(place).every(([name, value]) => comment[name] === value);

// Each branch of a map has files of its own, and so comments of its own.
function recallComments() {
  const key = `${run?.dataset.run} ${document.getElementById("decide")?.dataset.branch ?? ""} comments`;
  if (key !== commentsKey) [commentsKey, comments] = [key, recall(key, [])];
}

function keepComments() {
  remember(commentsKey, comments);
  const written = comments.filter((comment) => comment.text.trim());
  for (const field of all("input[name=comments]")) field.value = JSON.stringify(written);
  for (const list of all(".drafts")) {
    const items = written.map((comment) =>
      make("p", {}, make("code", {}, `${comment.path}:${comment.line}`), ` ${comment.text} `, remover(comment)),
    );
    const hint = "Press ✎ beside a line to comment on it. In a file, the arrow keys move between lines.";
    list.replaceChildren(...items, ...(document.getElementById("change") && !items.length ? [make("small", {}, hint)] : []));
  }
}

function remover(comment) {
  const onclick = () => {
    comments = comments.filter((other) => other !== comment);
    const editor = all("tr.editor").find((row) => row.comment === comment);
    (editor?.previousElementSibling.querySelector("button") ?? document.getElementById("decide"))?.focus();
    editor?.remove();
    keepComments();
  };
  const ariaLabel = `Remove the comment on ${comment.path}:${comment.line}`;
  return make("button", { type: "button", className: "quiet", ariaLabel, onclick }, "Remove");
}

function openEditor(row) {
  const place = placeOf(row);
  if (row.nextElementSibling?.comment) return row.nextElementSibling.querySelector("textarea");
  let comment = comments.find((one) => isAt(one, place));
  if (!comment) comments.push((comment = { ...place, text: "" }));
  const ariaLabel = `Your comment on ${place.path}:${place.line}`;
  const field = make("textarea", { rows: 2, value: comment.text, ariaLabel });
  field.oninput = () => {
    comment.text = field.value;
    keepComments();
  };
  row.after(make("tr", { className: "editor", comment }, make("td", { colSpan: 3 }, field, remover(comment))));
  return field;
}

// Each file is one stop for the tab key, and the arrow keys move within it.
function equipLines(within) {
  const takesComments = document.querySelector("input[name=comments]");
  for (const table of all("#change table.diff").filter((one) => within.contains(one))) {
    for (const row of takesComments ? all("tr[data-line]", table) : []) {
      const ariaLabel = `Comment on line ${row.dataset.line}`;
      const onclick = () => openEditor(row).focus();
      row.cells[0].prepend(make("button", { type: "button", tabIndex: -1, ariaLabel, onclick }, "✎"));
      if (comments.some((comment) => comment.text && isAt(comment, placeOf(row)))) openEditor(row);
    }
    table.querySelector("button, a")?.setAttribute("tabindex", "0");
  }
}

document.addEventListener("keydown", (event) => {
  const row = event.target.closest("table.diff tr[data-line]");
  if (!row || !event.key.startsWith("Arrow")) return;
  const isLevel = ["ArrowLeft", "ArrowRight"].includes(event.key);
  const stops = isLevel ? all("button, a", row) : all(`tr[data-line] ${event.target.tagName}`, row.closest("table"));
  const next = stops[stops.indexOf(event.target) + (["ArrowUp", "ArrowLeft"].includes(event.key) ? -1 : 1)];
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
});

// What is fetched only once it is in view.

const whenSeen = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    whenSeen.unobserve(target);
    fill(target).catch(() => tell("The page's server does not answer."));
  }
});

async function fill(element) {
  const text = await (await fetch(element.dataset.text ?? element.href)).text();
  if (element.dataset.text) return element.replaceChildren(text);
  const part = new DOMParser().parseFromString(text, "text/html").getElementById("part");
  part.removeAttribute("id");
  element.replaceWith(part);
  equipLines(part);
}

function equip(within) {
  restoreDrafts(within);
  recallComments();
  equipLines(within);
  keepComments();
  for (const element of all("a.later, pre[data-text]", within)) whenSeen.observe(element);
}

// Forms. One that is refused keeps all that was typed.

let sending = false;

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.dataset.draft) return;
  event.preventDefault();
  if (sending || (submitter.dataset.confirm && !confirm(submitter.dataset.confirm))) return;
  const refusal = form.querySelector(".refusal");
  const body = new URLSearchParams(new FormData(form, submitter));
  sending = true;
  form.ariaBusy = "true";
  refusal.textContent = "";
  try {
    const reply = await fetch(form.action, { method: "POST", headers: asJson, body });
    const isJson = reply.headers.get("content-type") === "application/json";
    const result = isJson ? await reply.json() : { message: await reply.text() };
    if (reply.ok) {
      remember(form.dataset.draft, {});
      if (body.has("comments") && body.get("do") !== "resume") remember(commentsKey, []);
      remember("told", result.message);
      return location.assign(result.location);
    }
    refusal.textContent = result.message;
  } catch {
    refusal.textContent = "The page's server did not answer. Sending it again is harmless.";
  }
  sending = false;
  form.ariaBusy = "false";
});

// Following the run.

function swap(region, { version, html }) {
  const keyOf = (element) => [element.parentElement.closest("[data-key]")?.dataset.key, element.dataset.key].join();
  const opened = new Map(all("details[data-key]", region).map((one) => [keyOf(one), one.open]));
  const stops = () => all("a[href], button, summary, textarea, input, [tabindex]", region);
  const focused = stops().indexOf(document.activeElement);
  const scrolled = region.querySelector(".log")?.scrollTop;
  region.innerHTML = html;
  region.dataset.version = version;
  for (const one of all("details[data-key]", region)) one.open = opened.get(keyOf(one)) ?? one.open;
  equip(region);
  region.querySelector(".log")?.scrollTo(0, scrolled ?? 0);
  // Never onto a button: the next key could press one that the person has not seen.
  const again = stops()[focused];
  if (again?.tagName !== "BUTTON") again?.focus({ preventScroll: true });
}

let outdated = null;
let unreachable = false;

async function refresh() {
  const regions = all("[data-region]", run);
  const address = new URL(run.dataset.live, location.href);
  for (const { dataset } of regions) address.searchParams.set(dataset.region, dataset.version);
  if (outdated) address.searchParams.set("review", outdated);
  const reply = await fetch(address, { headers: asJson });
  const changed = await reply.json();
  if (!reply.ok) throw new Error(`Temporal, Postgres or the workers do not answer: ${changed.message}.`);
  if (unreachable && !outdated) tell();
  unreachable = false;
  for (const region of regions.filter((one) => one.dataset.region in changed && !sending)) {
    const now = changed[region.dataset.region];
    // What a person is about to decide on never changes under their hand.
    if (region.querySelector("[data-binding]")) outdated = now.version;
    else swap(region, now);
  }
  if (outdated && !document.querySelector("#told a")) {
    tell("The run has moved on since this was shown. ", make("a", { href: location.pathname }, "Show it as it is now"));
  }
}

async function follow() {
  const began = performance.now();
  try {
    if (!document.hidden && !sending) await refresh();
  } catch (error) {
    unreachable = true;
    const isOurs = error.constructor === Error;
    tell(isOurs ? error.message : "The page's server does not answer, so this may be out of date.");
  }
  // A run that is dear to look at is looked at less often.
  setTimeout(follow, Math.min(1000 + 3 * (performance.now() - began), 10_000));
}

localStorage.setItem("towpath home", document.body.dataset.home);
const result = recall("told", "");
if (result) tell(result);
// A long result has something to read in it, such as a merge's warnings.
setTimeout(() => document.getElementById("told").textContent === result && result.length < 80 && tell(), 8000);
remember("told", "");
equip(document);
if (run) setTimeout(follow, 500);

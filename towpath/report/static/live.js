// What the review page does in the browser: it keeps drafts, sends forms, takes comments on lines, and follows the run.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, properties = {}, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const run = document.getElementById("run");
const list = document.getElementById("list");
const asJson = { accept: "application/json" };

function tell(...parts) {
  document.getElementById("told").replaceChildren(...(parts.length ? [make("p", {}, ...parts)] : []));
}

// Drafts. They outlive a reload and a new wait, and go only once they have been sent.

const keyed = (key) => `towpath ${document.body.dataset.viewer} ${key}`;
const recall = (key, otherwise) => JSON.parse(sessionStorage.getItem(keyed(key))) ?? otherwise;
const remember = (key, value) => sessionStorage.setItem(keyed(key), JSON.stringify(value));
const isTicked = (field) => ["radio", "checkbox"].includes(field.type);
const nameOf = (field) => [field.name, isTicked(field) && field.value].join(" ");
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
    // A message that was being written when the run ended is now a request for more.
    const steering = form.dataset.draft.replace(/ continue$/, " steer");
    if (steering !== form.dataset.draft) {
      remember(form.dataset.draft, { ...recall(steering, {}), ...recall(form.dataset.draft, {}) });
      remember(steering, {});
    }
    const draft = recall(form.dataset.draft, {});
    for (const field of fieldsOf(form).filter((one) => nameOf(one) in draft)) {
      field[isTicked(field) ? "checked" : "value"] = draft[nameOf(field)];
      field.closest("details")?.setAttribute("open", "");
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
  code: row.cells[2].textContent.slice(0, 300),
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
      make("p", {}, make("code", {}, comment.outdated ? `${comment.path}, on a line that has changed` : `${comment.path}:${comment.line}`), ` ${comment.text} `, remover(comment)),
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

// After another round, a comment's line may be somewhere else, or gone.
function followLines(table) {
  const places = all("tr[data-line]", table).map(placeOf);
  for (const comment of comments.filter((one) => one.path === table.dataset.path)) {
    const alike = places.filter((place) => place.code === comment.code && place.removed === comment.removed);
    const [nearest] = alike.sort((a, b) => Math.abs(a.line - comment.line) - Math.abs(b.line - comment.line));
    Object.assign(comment, nearest, { outdated: !nearest });
  }
}

// Each file is one stop for the tab key, and the arrow keys move within it.
function equipLines(within) {
  const takesComments = document.querySelector("input[name=comments]");
  for (const table of all(":is(#change, [data-key=since]) table.diff").filter((one) => within.contains(one))) {
    const isWhole = table.closest("#change");
    if (isWhole) followLines(table);
    // What was removed since the last round has no number in the base.
    for (const row of takesComments ? all(isWhole ? "tr[data-line]" : "tr[data-line]:not(.removed)", table) : []) {
      const ariaLabel = `Comment on line ${row.dataset.line}`;
      const onclick = () => openEditor(row).focus();
      row.cells[0].prepend(make("button", { type: "button", tabIndex: -1, ariaLabel, onclick }, "✎"));
      if (isWhole && comments.some((comment) => comment.text && isAt(comment, placeOf(row)))) openEditor(row);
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
  const reply = await fetch(element.dataset.text ?? element.href);
  const text = await reply.text();
  if (element.dataset.text) return element.replaceChildren(text);
  const part = new DOMParser().parseFromString(text, "text/html").getElementById("part");
  part.removeAttribute("id");
  element.replaceWith(part);
  equipLines(part);
  keepComments();
  return reply.ok;
}

function equip(within) {
  restoreDrafts(within);
  recallComments();
  equipLines(within);
  keepComments();
  for (const element of all("a.later, pre[data-text]", within)) whenSeen.observe(element);
  for (const time of all("time", within)) {
    const at = new Date(time.dateTime);
    time.textContent = "clock" in time.dataset ? at.toLocaleTimeString() : at.toLocaleString();
  }
}

document.addEventListener("click", ({ target }) => {
  const link = target.closest(".index a");
  if (link) document.querySelector(link.hash).open = true;
});

// Forms. One that is refused keeps all that was typed.

let sending = false;

const EXPIRED = "Your login has expired. Reload the page to log in again; what you have typed is kept.";

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.dataset.draft) return;
  event.preventDefault();
  if (submitter.dataset.confirm && !confirm(submitter.dataset.confirm)) return;
  send(form, new URLSearchParams(new FormData(form, submitter)));
});

// The same words keep their nonce until they are known to have arrived, so even after a reload they act once.
function keepNonce(form, body) {
  const words = JSON.stringify([...body].filter(([name]) => name !== "nonce"));
  const earlier = recall(`${form.dataset.draft} sent`, {});
  if (earlier.words === words) body.set("nonce", earlier.nonce);
  else if (earlier.words) body.set("nonce", `${body.get("nonce")}-${Date.now()}`);
  remember(`${form.dataset.draft} sent`, { words, nonce: body.get("nonce") });
}

async function send(form, body) {
  if (sending) return;
  const refusal = form.querySelector(".refusal");
  keepNonce(form, body);
  sending = true;
  form.ariaBusy = "true";
  refusal.textContent = "";
  try {
    const reply = await fetch(form.action, { method: "POST", headers: asJson, body });
    const isJson = reply.headers.get("content-type") === "application/json";
    const result = isJson ? await reply.json() : { message: reply.status === 401 ? EXPIRED : await reply.text() };
    if (reply.ok && isJson) {
      remember(form.dataset.draft, {});
      remember(`${form.dataset.draft} sent`, {});
      if (body.has("comments") && body.get("do") !== "resume") remember(commentsKey, []);
      remember("told", result.message);
      return location.assign(result.location);
    }
    refusal.textContent = reply.ok ? EXPIRED : result.message;
    if (result.code === "unconfirmed") {
      refusal.textContent = "No worker has answered yet. This page keeps asking, and it will count only once.";
      setTimeout(() => form.isConnected && send(form, body), 3000);
    }
    // A remedy that lands more is offered only with its diff on screen.
    if (result.remedy && (!result.remedy.diff || (await fill(refusal.appendChild(make("a", { href: result.remedy.diff })))))) {
      const onclick = () => send(form, new URLSearchParams({ ...Object.fromEntries(body), ...result.remedy.fields }));
      refusal.append(make("br"), make("button", { type: "button", onclick }, result.remedy.label));
    }
  } catch {
    refusal.textContent = "The page's server did not answer. Sending it again is harmless.";
  }
  sending = false;
  form.ariaBusy = "false";
}

// Following the run.

function swap(region, { version, html }) {
  const keyOf = (element) => [element.parentElement.closest("[data-key]")?.dataset.key, element.dataset.key].join();
  const opened = new Map(all("details[data-key]", region).map((one) => [keyOf(one), one.open]));
  const stops = () => all("a[href], button, summary, textarea, input, [tabindex]", region);
  const focused = stops().indexOf(document.activeElement);
  region.innerHTML = html;
  region.dataset.version = version;
  for (const one of all("details[data-key]", region)) one.open = opened.get(keyOf(one)) ?? one.open;
  equip(region);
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
  if (reply.status === 401 || reply.redirected) throw new Error(EXPIRED);
  const changed = await reply.json();
  if (!reply.ok) throw new Error(`Temporal, Postgres or the workers do not answer: ${changed.message}.`);
  if (unreachable && !outdated) tell();
  unreachable = false;
  for (const region of regions.filter((one) => one.dataset.region in changed && !sending)) {
    const now = changed[region.dataset.region];
    // What a person is about to decide on never changes under their hand.
    if (region.querySelector("[data-binding]")) outdated = now.version;
    // Nor does a log that they have scrolled back in.
    else if (!(region.querySelector(".log")?.scrollTop < -5)) swap(region, now);
  }
  if (outdated && !document.querySelector("#told a")) {
    tell("The run has moved on since this was shown. ", make("a", { href: location.pathname }, "Show it as it is now"));
  }
}

async function refreshList() {
  const reply = await fetch(location.href);
  if (reply.status === 401 || reply.redirected) throw new Error(EXPIRED);
  const now = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("list");
  if (!now) throw new Error("Temporal, Postgres or the workers do not answer, so this may be out of date.");
  if (unreachable) tell();
  unreachable = false;
  if (now.innerHTML !== list.innerHTML && !list.contains(document.activeElement)) list.innerHTML = now.innerHTML;
}

async function follow() {
  const began = performance.now();
  try {
    if (!document.hidden && !sending) await (run ? refresh() : refreshList());
  } catch (error) {
    unreachable = true;
    const isOurs = error.constructor === Error;
    tell(isOurs ? error.message : "The page's server does not answer, so this may be out of date.");
  }
  // A run that is dear to look at is looked at less often.
  setTimeout(follow, Math.min((run ? 1000 : 4000) + 3 * (performance.now() - began), 10_000));
}

localStorage.setItem("towpath home", document.body.dataset.home);
const result = recall("told", "");
if (result) tell(result);
// A long result has something to read in it, such as a merge's warnings.
setTimeout(() => document.getElementById("told").textContent === result && result.length < 80 && tell(), 8000);
remember("told", "");
equip(document);
if (run || list) setTimeout(follow, run ? 500 : 4000);

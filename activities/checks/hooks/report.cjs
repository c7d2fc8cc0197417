// Has node:test, Mocha, Jest and Vitest report each test to Towpath. A check's Node loads this as it starts, through
// NODE_OPTIONS. It is also the module that Jest is given as a results processor, and Vitest as a reporter.
"use strict";
const fs = require("fs");
const path = require("path");

const { openSync, writeSync } = fs;
const { stringify } = JSON;
const reports = path.join(__dirname, "..", "reports");
const known = new Set(fs.readFileSync(path.join(__dirname, "known.txt"), "utf8").split("\n"));
const root = process.env.TOWPATH_ROOT || process.cwd();
const state = (globalThis[Symbol.for("towpath")] ??= { file: null, known: 0, others: 0 });

function begin() {
  state.file ??= openSync(path.join(reports, `node-${process.pid}-${Math.random()}.jsonl`), "w");
}

function add(file, titles, outcome, message, line) {
  begin();
  file = file ? path.relative(root, path.resolve(String(file).replace(/^file:\/\//, ""))) : "";
  const id = [file, titles.join(" > ")].filter(Boolean).join("::").replace(/\n/g, " ");
  writeSync(state.file, stringify({ id, outcome, file, line, message: String(message || "").slice(0, 4000) }) + "\n");
  if (outcome === "failed") state[known.has(id) || known.has("*") ? "known" : "others"] += 1;
}

function describe(error) {
  const text = error?.stack || "";
  const message = error?.message ?? String(error ?? "");
  return [text.includes(message) ? "" : message, error?.diff, text].filter(Boolean).join("\n");
}

// If only known failures have failed, the runner passes, so that the rest of the check goes on.
function passWithKnownFailures() {
  const emit = process.emit;
  process.emit = function (name, ...details) {
    const result = emit.call(this, name, ...details);
    if (name === "exit" && state.known && !state.others) process.exitCode = 0;
    return result;
  };
}

// Neither Mocha nor node:test takes a second reporter without changing its first, so their events are overheard.
function overhear(prototype, listen) {
  const emit = prototype.emit;
  const value = function (name, ...details) {
    listen(this, name, ...details);
    return emit.call(this, name, ...details);
  };
  Object.defineProperty(prototype, "emit", { value, writable: true, configurable: true });
}

function watchMocha() {
  let runner;
  overhear(require("events").prototype, (emitter, name, test, error) => {
    if (name === "start" && /Runner$/.test(emitter.constructor.name) && !runner) {
      runner = emitter;
      claim();
    }
    const outcome = emitter === runner && { pass: "passed", fail: "failed", pending: "skipped" }[name];
    if (outcome) add(test.file, test.titlePath(), outcome, outcome === "failed" && describe(error));
  });
  passWithKnownFailures();
}

function watchNodeTest() {
  const titles = [];
  let own;
  overhear(require("stream").Readable.prototype, (emitter, name, test) => {
    if (typeof name !== "string" || !name.startsWith("test:") || emitter !== (own ??= emitter)) return;
    claim();
    if (name === "test:start") titles.splice(test.nesting, Infinity, test.name);
    if (name !== "test:pass" && name !== "test:fail") return;
    const error = test.details?.error;
    const isGroup = error?.failureType === "subtestsFailed" || (test.details?.type === "suite" && !error);
    if (isGroup) return;
    const outcome = test.skip || test.todo ? "skipped" : error ? "failed" : "passed";
    const path = [...titles.slice(0, test.nesting), test.name];
    add(test.file || process.argv[1], path, outcome, error && describe(error.cause ?? error), test.line);
  });
  // `bin/node` lets the parent pass if every file ended well, or failed only by known failures.
  process.on("exit", (code) => {
    const verdict = state.others || (code && !state.known) ? "failed" : state.known ? "known" : "";
    if (verdict && process.env.TOWPATH_VERDICTS) fs.appendFileSync(process.env.TOWPATH_VERDICTS, `${verdict}\n`);
  });
}

function fromJest(results) {
  for (const file of results.testResults) {
    if (file.testExecError) add(file.testFilePath, [], "failed", file.failureMessage);
    for (const test of file.testResults) {
      const outcome = ["passed", "failed"].includes(test.status) ? test.status : "skipped";
      add(file.testFilePath, [...test.ancestorTitles, test.title], outcome, test.failureMessages.join("\n"));
    }
  }
  return results;
}

function fromVitest(file, task, titles) {
  const errors = (task.result?.errors || []).map(describe).join("\n");
  if (!task.tasks) {
    return add(file, titles, { pass: "passed", fail: "failed" }[task.result?.state] || "skipped", errors);
  }
  if (errors) add(file, titles, "failed", errors);
  for (const inner of task.tasks) fromVitest(file, inner, [...titles, inner.name]);
}

// Jest calls this, and Vitest constructs it.
module.exports = function Reporter(results) {
  if (!new.target) return fromJest(results);
  let vitest;
  const end = (_, unhandled) => {
    for (const file of vitest?.state.getFiles() || []) fromVitest(file.filepath, file, []);
    if (vitest && unhandled?.length) state.others += 1;
    vitest = null;
  };
  return { onInit: (given) => (vitest = given), onFinished: end, onTestRunEnd: end };
};

// Only the outermost runner reports. Runners that its tests start do not.
function claim() {
  delete process.env.TOWPATH_NODE;
  begin();
}

function addOptions(...options) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
  claim();
  passWithKnownFailures();
}

function start() {
  fs.closeSync(openSync(path.join(reports, "started"), "a"));
  const script = process.argv[1] || "";
  const given = process.argv.slice(2);
  const has = (option) => given.some((word) => word.startsWith(option));
  if (/[\\/](jest|jest\.js|react-scripts[\\/]scripts[\\/]test\.js)$/.test(script)) {
    if (!has("--testResultsProcessor")) addOptions(`--testResultsProcessor=${__filename}`);
  } else if (/[\\/]vitest(\.mjs)?$/.test(script)) {
    addOptions(...(has("--reporter") ? [] : ["--reporter=default"]), `--reporter=${__filename}`);
  } else if (/[\\/](_?mocha(\.js)?|mocha[\\/]lib[\\/]cli([\\/]cli\.js)?)$/.test(script)) {
    watchMocha();
  } else if (process.env.NODE_TEST_CONTEXT || (/test|spec/.test(path.basename(script)) && !process.execArgv.includes("--test"))) {
    watchNodeTest();
  }
}

if (process.env.TOWPATH_NODE && !state.hasStarted && require("worker_threads").isMainThread) {
  state.hasStarted = true;
  start();
}

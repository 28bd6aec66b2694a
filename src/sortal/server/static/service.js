// Classifies what the form holds, and follows the model that is served.
"use strict";

const PAUSE_MS = 250, POLL_MS = 2000, PATIENCE_MS = 15000, ANSWER_PATIENCE_MS = 120000;
const fields = new Fields(byId("fields")), snippets = new Snippets();
const corrector = new Corrector(receipt => { corrected = receipt.model; poll(); });

let info = null, corrected = null;  // the id of the model that this page's last correction made
let asked = null;  // the form's `row` and how to `reveal` its answer, or null if there is nothing to classify
let answerer = null;  // the id of the model whose answer is shown
let isAsking = false, isDue = false, isDown = false, polls = 0, askTimer, pollTimer;

function showInstead(kind, message) {
  byId("verdict").replaceChildren(element("p", kind, message));
  byId("reasons").replaceChildren();
  byId("meaning").hidden = byId("correcting").hidden = true;
  answerer = null;
}

// Takes the last answer away at once, since it belongs to another text.
function formChanged(pause, reveal) {
  const { row } = fields, fault = fields.check(), isEmpty = Object.values(row).every(value => !String(value ?? "").trim());
  clearTimeout(askTimer);
  asked = fault || isEmpty ? null : { row, reveal };
  corrector.clear();
  snippets.show(info.serving, row);
  if (fault) showInstead("trouble", fault);
  else if (isEmpty) showInstead("idle", "Type or paste a text, and the answer appears here.");
  else showInstead("waiting", "Classifying…");
  if (asked) askTimer = setTimeout(ask, pause);
}

// One request is under way at a time, or typing would queue work that nobody will see.
async function ask() {
  isDue = isAsking;
  if (isAsking || !asked) return;
  const own = asked;
  isAsking = true;
  const reply = await explained(own.row).catch(error => error);
  isAsking = false;
  if (own === asked) {
    if (reply instanceof Error) showInstead("trouble", reply.message); else showAnswer(own.row, reply);
    own.isLost = reply.lost;
    own.reveal?.();
    own.reveal = null;
    if (!reply.lost && reply.model !== info.serving.model) poll();
  }
  if (isDue) ask();
}

async function explained(row) {
  const send = path => call(path, { rows: [row] }, AbortSignal.timeout(ANSWER_PATIENCE_MS));
  const ifTooLong = instead => error => { if (error.status === 413) return instead(); throw error; };
  return send("explain").catch(ifTooLong(() => send("predict"))).catch(ifTooLong(() => {
    throw new Error("The text is too long for this service. Shorten it.");
  }));
}

function showAnswer(row, { explanations, predictions, cautions = [], model }) {
  const [answer] = explanations ?? predictions, unknown = cautions.flatMap(({ columns }) => columns);
  fields.check();
  fields.pointOut(unknown);
  byId("verdict").replaceChildren(...drawnVerdict(answer, unknown));
  byId("reasons").replaceChildren(...drawnReasons(answer, row, unknown));
  byId("meaning").hidden = false;
  corrector.show(row, answer);
  answerer = model;
}

// Scrolls the top of the answer into view, but never so far that `kept` leaves it.
function revealAnswer(kept) {
  const { top, height } = byId("result").getBoundingClientRect(), seen = visualViewport.height;
  const below = top + Math.min(height, 0.6 * seen) + 12 - seen;
  if (below > 0) scrollBy(0, kept ? Math.min(below, Math.max(0, kept.getBoundingClientRect().top - 36)) : below);
  else if (top < 0 && !kept) scrollBy(0, top - 12);
}

function adopt(next) {
  const old = info, { serving, labels, rows } = info = next;
  byId("model").textContent = `${serving.file}: ${counted(labels.length, "label")}, learned from ${counted(rows, "row")}.`;
  byId("accepting").textContent = meaningOfAccepted(info);
  byId("classify").disabled = false;
  const isNews = old && old.serving.model !== serving.model && serving.model !== corrected && !corrector.isBusy;
  byId("swapped").textContent = isNews ? `The model changed at ${new Date(serving.since).toLocaleTimeString()}.` : "";
  if (isNews) byId("receipt").replaceChildren();
  fields.setColumns(serving.fields);
  corrector.setModel(info);
  if (!old || JSON.stringify(fields.row) !== JSON.stringify(asked?.row)) return formChanged(0);
  snippets.show(serving, asked.row);
  if (answerer !== serving.model) ask();
}

async function poll() {
  const turn = ++polls, get = path => call(path, undefined, AbortSignal.timeout(PATIENCE_MS));
  clearTimeout(pollTimer);
  let problem, next;
  try {
    // /info lists every label, so it is fetched only when the model or the service has changed.
    const status = info && await get("status");
    if (!info || status.model !== info.serving.model || status.since !== info.serving.since) next = await get("info");
    problem = (next?.serving ?? status).problem;
    problem &&= `The model's file cannot be loaded, so the previous model still answers. ${problem}`;
    if (asked?.isLost && !next && isDown) ask();
    isDown = false;
  } catch (error) {
    [problem, isDown] = [`${error.message} This page keeps trying.`, true];
  }
  if (turn !== polls) return;
  pollTimer = setTimeout(() => document.hidden || poll(), POLL_MS);
  setText(byId("problem"), problem ?? "");
  if (next) adopt(next);
}

byId("form").addEventListener("submit", event => {
  event.preventDefault();
  formChanged(0, revealAnswer);
  revealAnswer();
});
// The page must not move while there are more fields to fill in.
byId("form").addEventListener("input", ({ target }) => formChanged(PAUSE_MS, fields.isLast(target) ? () => revealAnswer(target) : null));
byId("form").addEventListener("keydown", event => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("classify").click();
});
document.addEventListener("visibilitychange", () => document.hidden || poll());
poll();

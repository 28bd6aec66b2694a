// Asks about one text at a time. The server holds all the state, and each reply carries it.
"use strict";

const DOUBLE_PRESS_MS = 250, PATIENCE_MS = 15000, LONG_TEXT = 400;
const LOST = "sortal does not answer. Your earlier answers are saved. Run the same command again, and this page carries on.";
const search = byId("search");
const picker = new LabelPicker(search, byId("labels"), { onPick: pick, onAdd: addLabel });

let state = null;
let chosen = null;  // the labels picked so far, while a text may have several
let busy = false, changes = 0, failure = "", isLost = false, timer;
let lastPress = {};

// Sends a change, and returns the reply, or nothing if it failed. Only one is under way at a time.
async function change(path, body) {
  if (busy) return;
  [busy, failure] = [true, ""];
  changes++;
  try {
    const reply = await call(path, body, AbortSignal.timeout(PATIENCE_MS));
    show(reply);
    return reply;
  } catch (error) {
    [isLost, failure] = error.lost ? [true, ""] : [false, error.message];
    say();
    showProblem();
  } finally {
    busy = false;
    pollSoon();
  }
}

async function poll() {
  if (busy) return;
  const before = changes;
  const reply = await call("state", {}, AbortSignal.timeout(PATIENCE_MS)).catch(() => null);
  if (before !== changes) return;  // The change's own reply is newer.
  isLost = !reply;
  if (reply) show(reply); else showProblem();
  pollSoon();
}

function pollSoon() {
  clearTimeout(timer);
  timer = setTimeout(poll, state && !isLost && !state.question && !state.finished ? 50 : 1000);
}

function show(next) {
  const old = state, differs = part => JSON.stringify(old?.[part]) !== JSON.stringify(next[part]);
  [state, isLost] = [next, false];
  const { answered, skipped } = state.counts;
  if (!old && state.multi_label) chosen = new Set();
  if (differs("labels")) {
    picker.setLabels(state.labels);
    byId("names").replaceChildren(...state.labels.map(([name]) => new Option(name)));
  }
  if (differs("question") || differs("finished")) showQuestion();
  if (["progress", "measured", "counts"].some(differs)) showProgress(state);
  byId("counts").textContent = [
    `${answered.toLocaleString("en")} labelled`, skipped && `${skipped.toLocaleString("en")} skipped`,
    state.progress && `${state.progress.metric} about ${state.progress.value}`,
  ].filter(Boolean).join(" · ");
  byId("undo").disabled = !answered && !skipped;
  showProblem();
  if (!old) openView(!state.labels.length);
}

function showQuestion() {
  const { question, finished } = state, text = byId("text");
  byId("question").classList.toggle("random", Boolean(question?.random));
  byId("kind").textContent = !question ? "\u00a0"
    : question.random ? "Drawn at random to measure the model, so nothing is suggested." : "Which label fits this text?";
  text.textContent = question?.text
    ?? (finished ? "No text is left to label. Press Ctrl-C in the terminal to finish." : "Choosing the next texts…");
  text.className = !question ? "absent" : question.text.length > LONG_TEXT ? "long" : "";
  byId("skip").disabled = byId("several").disabled = byId("labels").hidden = !question;
  chosen?.clear();
  showChoices();
  if (byId("asking").hidden) return;
  for (const scrolled of [text, byId("labels"), window]) scrolled.scrollTo(0, 0);
  if (hasKeyboard) search.focus(); else search.blur();
}

function showChoices() {
  picker.offer(state.question?.suggestions ?? [], chosen);
  byId("several").ariaPressed = Boolean(chosen);
  byId("save").hidden = !chosen || !state.question;
  if (chosen) byId("save").replaceChildren("Save with ", ...named([...chosen]), " ", element("kbd", "", "Enter"));
}

function showProblem() {
  setText(byId("problem"), isLost ? LOST : [failure, ...state?.problems ?? []].join(" ").trim());
}

function openView(isGroups) {
  [byId("groups").hidden, byId("keys").hidden, byId("asking").hidden] = [!isGroups, isGroups, isGroups];
  Object.assign(byId("switch"), { hidden: false, textContent: isGroups ? "Start labelling" : "Groups" });
  if (isGroups) showGroups(async (name, rows) => (await change("name", { name, rows }))?.label);
  else showQuestion();
}

const say = (...parts) => byId("status").replaceChildren(...parts);

// The second half of a double press would answer a text that nobody has read.
function notePress(event) {
  if (event.type === "click" && !event.detail) return;  // A key made it, and has been noted.
  const { key = "click", timeStamp: at } = event, turn = state?.turn;
  const isDouble = key === lastPress.key && turn !== lastPress.turn && at - lastPress.at < DOUBLE_PRESS_MS;
  lastPress = { key, turn, at, isDouble };
}

async function answer(labels) {
  if (!state.question) return;
  if (lastPress.isDouble) return say("A double press was ignored.");
  const start = state.question.text.slice(0, 200);
  if (await change("answer", { turn: state.turn, labels })) {
    say(...(labels ? ["Saved ", ...named(labels), " for"] : ["Skipped"]), " “", element("bdi", "", start), "”");
  }
}

function pick(label) {
  if (!chosen) return answer([label]);
  if (!chosen.delete(label)) chosen.add(label);
  showChoices();
  say("Chosen: ", ...named([...chosen]));
}

async function addLabel(name) {
  const { turn } = state, reply = await change("label", { name });
  if (reply?.turn === turn) pick(reply.label);
}

const actions = {
  skip: () => answer(null),
  save: () => answer([...chosen]),
  undo: async () => await change("undo", { turn: state.turn }) && say("Undone. Here is that text again."),
  several() {
    chosen = chosen ? null : new Set();
    showChoices();
    if (hasKeyboard) search.focus();
  },
  start: () => openView(false),
  switch: () => openView(byId("groups").hidden),
};
const SHORTCUTS = { ArrowRight: "skip", ArrowLeft: "undo", "+": "several", Enter: "save" };

function onKey(event) {
  const { key, target } = event;
  // While an input method composes, the digits, the arrows and Enter are its own.
  if (byId("asking").hidden || event.isComposing || event.keyCode === 229) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("button") && (key === "Enter" || key === " ")) return event.repeat && event.preventDefault();
  if (target === byId("text") && /^(Arrow(Up|Down)|Page.*| )$/.test(key)) return;
  const id = !search.value && SHORTCUTS[key];
  if (key === "PageDown" || key === "PageUp") {
    byId("text").scrollBy(0, byId("text").clientHeight * (key === "PageUp" ? -0.9 : 0.9));
  } else if (picker.press(event)) {
    if (hasKeyboard) search.focus({ preventScroll: true });
  } else if (id) {
    if (!event.repeat && !byId(id).hidden && !byId(id).disabled) actions[id]();
  } else if (!/^\d$/.test(key) || search.value) {
    if (key.length === 1) search.focus();
    return;
  } else {
    say("No label has that key here. To search for a number, type a space first.");
  }
  event.preventDefault();
}

for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
addEventListener("keydown", notePress, true);
addEventListener("click", notePress, true);
addEventListener("keydown", onKey);
addEventListener("focus", poll);
poll();

// Every page makes its elements and sends its requests through these.
"use strict";

// Strings among the children become text, never markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className, dir: "auto" });
  made.append(...children);
  return made;
}

// An address that holds a password cannot be fetched, and `origin` leaves it out.
const addressOf = path => new URL(path, location.origin + location.pathname);

// Posts the body, if there is one. The error has `lost` set if the service itself did not reply.
async function call(path, body, signal) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response;
  try {
    response = await fetch(addressOf(path), { ...(body && post), signal });
  } catch {
    throw Object.assign(new Error("The service does not answer."), { lost: true });
  }
  const { ok, status } = response, result = await response.json().catch(() => null);
  if (ok && result) return result;
  if (typeof result?.detail === "string") throw Object.assign(new Error(result.detail), { status });
  const advice = status < 404 && status !== 400 ? "Load this page again, and sign in if asked." : "Try again in a moment.";
  const message = `Something other than sortal answered, such as a proxy (HTTP ${status}). ${advice}`;
  throw Object.assign(new Error(message), { status, lost: true });
}

// A screen reader would read a message out again each time that it was set.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Elsewhere, to focus a field would cover half of the page with keys.
const hasKeyboard = !matchMedia("(pointer: coarse)").matches;
const byId = id => document.getElementById(id);
const named = labels => labels.length ? labels.flatMap(label => [", ", element("bdi", "", label)]).slice(1) : ["no label"];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

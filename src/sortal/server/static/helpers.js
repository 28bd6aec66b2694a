// Every page makes its elements and sends its requests through these.
"use strict";

// Strings among the children become text, never markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className, dir: "auto" });
  made.append(...children);
  return made;
}

// Posts the body, if there is one. The error has `lost` set if no reply came.
async function call(path, body, signal) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response, result;
  try {
    // An address that holds a password cannot be fetched, and `origin` leaves it out.
    response = await fetch(new URL(path, location.origin + location.pathname), { ...(body && post), signal });
    result = await response.json();
  } catch {
    throw Object.assign(new Error("The service does not answer."), { lost: true });
  }
  if (!response.ok) throw new Error(result.detail);
  return result;
}

// Elsewhere, to focus a field would cover half of the page with keys.
const hasKeyboard = !matchMedia("(pointer: coarse)").matches;
const byId = id => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

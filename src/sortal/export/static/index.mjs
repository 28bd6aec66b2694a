// Written by `sortal export`, which replaces this file.
// It only moves rows into model.wasm and answers out of it. The model does all the rest.

const INTERFACE = 1;
// The module's memory grows with its largest call, so a call ends at either of these.
const BATCH_ROWS = 256;
const BATCH_BYTES = 1 << 16;
const LONGEST_TEXT = 100e6; // bytes
const encoder = new TextEncoder();

export async function load(source = new URL("model.wasm", import.meta.url)) {
  const { exports: wasm } = await WebAssembly.instantiate(await compiled(await source));
  if (wasm.version?.() !== INTERFACE) {
    throw new Error("This module was not exported with this loader. Run `sortal export` again.");
  }
  const about = description(wasm);
  const { labels, categories, numbers, level_separator: separator } = about;
  const columns = [...about.text, ...categories, ...numbers];
  const textCount = Math.max(about.text.length, 1);
  let start, bytes, view;
  let [size, room] = [0, 0];

  function look() {
    if (bytes?.length) return; // a view is emptied when the memory grows
    [bytes, view] = [new Uint8Array(wasm.memory.buffer), new DataView(wasm.memory.buffer)];
  }

  function makeRoom(more) {
    if (size + more <= room) return;
    const wanted = size + more + 2 * BATCH_BYTES;
    const address = wanted < 2 ** 31 ? wasm.reserve(wanted) >>> 0 : 0;
    look();
    if (!address) throw new RangeError("There is not enough memory for the model and this text.");
    [start, room] = [address, wanted];
  }

  function putText(text) {
    if (text.length > LONGEST_TEXT) throw new RangeError("A text can have 100 MB at most.");
    makeRoom(4 + 3 * text.length);
    const place = bytes.subarray(start + size + 4, start + size + 4 + 3 * text.length);
    let { written } = encoder.encodeInto(text, place);
    if (written !== text.length && !text.isWellFormed?.()) {
      // Python reads a lone surrogate as a question mark.
      written = encoder.encodeInto(text.replace(/\p{Cs}/gu, "?"), place).written;
    }
    view.setUint32(start + size, written, true);
    size += 4 + written;
  }

  function putNumber(number) {
    makeRoom(12);
    view.setUint32(start + size, 8, true);
    view.setFloat64(start + size + 4, number, true);
    size += 12;
  }

  function putRow(row) {
    if (typeof row === "string" || row === null) {
      if (textCount === 1) putText(row ?? "");
      else for (const cell of cut(row ?? "", textCount)) putText(cell);
      for (const _ of categories) putText("");
      for (const _ of numbers) putNumber(NaN);
    } else if (typeof row === "object" && about.text.length && !Array.isArray(row)) {
      const absent = columns.find((name) => !(name in row));
      if (absent !== undefined) {
        throw new TypeError(`A row lacks "${absent}". Give null if its value is not known.`);
      }
      for (const name of about.text) putText(textOf(row[name], name));
      for (const name of categories) putText(textOf(row[name], name));
      for (const name of numbers) putNumber(numberOf(row[name], name));
    } else {
      const or = about.text.length ? `, or an object with ${columns.join(", ")}` : "";
      const many = Array.isArray(row) ? " For many, use predict." : "";
      throw new TypeError(`Expected a string${or}, but got ${kindOf(row)}.${many}`);
    }
  }

  /** Answers the rows that were put, and adds the answers to a list. */
  function answer(rows, top, answers) {
    let at = wasm.predict(rows, size, top) >>> 0;
    size = 0;
    look();
    if (!at) throw new RangeError("A text is over 100 MB, or there is not enough memory for it.");
    const next = () => view.getFloat64((at += 8) - 8, true);
    while (rows--) {
      const confidence = next(), accepted = next() === 1, depth = next();
      let count = next(), ranked = next(), predicted = about.multi_label ? [] : null;
      if (about.multi_label) while (count--) predicted.push(labels[next()]);
      else predicted = labels[next()];
      if (depth) predicted = String(predicted).split(separator, depth).join(separator);
      const own = { predicted, confidence, accepted };
      if (top) own.ranking = [];
      while (ranked--) own.ranking.push({ label: labels[next()], probability: next() });
      answers.push(own);
    }
    return answers;
  }

  function begin(options) {
    size = 0; // a row that was refused may have left some fields
    const top = options?.top;
    if (top === undefined) return 0;
    if (Number.isInteger(top) && top > 0) return Math.min(top, about.most_ranked);
    throw new RangeError(`top must be a whole number, 1 or more, not ${top}.`);
  }

  makeRoom(1); // unpacks the model, so that the first text does not have to
  return {
    labels: [...labels],
    multiLabel: about.multi_label,
    columns: { text: [...about.text], categories: [...categories], numbers: [...numbers] },
    classify(row, options) {
      const top = begin(options);
      putRow(row);
      return answer(1, top, [])[0];
    },
    predict(rows, options) {
      if (typeof rows === "string" || !rows?.[Symbol.iterator]) {
        throw new TypeError(`Expected a list, but got ${kindOf(rows)}. For one, use classify.`);
      }
      const list = Array.isArray(rows) ? rows : [...rows]; // a generator may call this model
      const [top, answers] = [begin(options), []];
      for (let done = 1; done <= list.length; done++) {
        putRow(list[done - 1]);
        const waiting = done - answers.length;
        const isFull = waiting === BATCH_ROWS || size >= BATCH_BYTES;
        if (isFull || done === list.length) answer(waiting, top, answers);
      }
      return answers;
    },
  };
}

async function compiled(source) {
  if (source instanceof WebAssembly.Module) return source;
  if (typeof source === "string" || source instanceof URL) {
    if (globalThis.process?.versions?.node && !/^(https?|data|blob):/i.test(source)) {
      const files = "node:fs/promises"; // in a variable, so that bundlers leave it alone
      const { readFile } = await import(/* webpackIgnore: true */ /* @vite-ignore */ files);
      source = await readFile(/^file:/.test(source) ? new URL(source) : source);
    } else {
      source = await fetch(source);
    }
  }
  if (source?.ok === false) throw new Error(`Cannot load ${source.url}: status ${source.status}.`);
  try {
    return await WebAssembly.compile(source?.arrayBuffer ? await source.arrayBuffer() : source);
  } catch (cause) {
    throw new Error(`Cannot load this as an exported model.wasm: ${cause.message}`, { cause });
  }
}

function description(wasm) {
  const at = wasm.describe() >>> 0;
  const size = new DataView(wasm.memory.buffer).getUint32(at, true);
  const json = new TextDecoder().decode(new Uint8Array(wasm.memory.buffer, at + 4, size));
  // A whole number that JavaScript would round, such as a 64-bit id, becomes a string.
  const exact = (own) => (/^-?\d+$/.test(own) && !Number.isSafeInteger(+own) ? `"${own}"` : own);
  const tokens = /"(?:[^"\\]|\\.)*"|[-\d][-+.\de]*/g;
  return JSON.parse(/\d{16}/.test(json) ? json.replace(tokens, exact) : json);
}

/** Cuts a plain text into columns at its first line breaks. */
function cut(text, count) {
  const cells = text.split("\n", count - 1);
  const rest = text.slice(cells.join("\n").length + 1);
  while (cells.length < count - 1) cells.push("");
  return [...cells, rest];
}

function textOf(value, name) {
  if (value === null || value === undefined || Number.isNaN(value)) return "";
  if (["string", "number", "bigint", "boolean"].includes(typeof value)) return String(value);
  throw new TypeError(`"${name}" must be a string, but it is ${kindOf(value)}.`);
}

function numberOf(value, name) {
  if (value instanceof Date) return value.getTime() / 86_400_000 + 25_569; // as in a spreadsheet
  if (value === null || value === undefined) return NaN;
  if (typeof value === "number") return Number.isFinite(value) ? value : NaN;
  if (typeof value === "bigint") return Number(value);
  throw new TypeError(`"${name}" must be a number, a Date or null, but it is ${kindOf(value)}.`);
}

function kindOf(value) {
  if (value === null || value === undefined) return String(value);
  if (typeof value === "object") return Array.isArray(value) ? "a list" : "an object";
  return `a ${typeof value}`;
}

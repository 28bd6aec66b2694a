// The service's form: a field for each of the model's columns.
"use strict";

class Fields {
  static #MOST_NAMED = 6;
  #box; #described = ""; #fields = [];

  constructor(box) {
    this.#box = box;
  }

  // Takes `serving.fields` of /info. What was typed stays, wherever its column does.
  setColumns(columns) {
    if (this.#described === JSON.stringify(columns)) return;
    this.#described = JSON.stringify(columns);
    const old = this.#fields, focused = old.find(({ input }) => input === document.activeElement);
    this.#fields = columns.map((column, at) => Fields.#made(column, `field-${at}`));
    this.#box.replaceChildren(...this.#fields.map(({ node }) => node));
    for (const [at, field] of this.#fields.entries()) {
      const before = old.find(({ name }) => name === field.name) ?? (at ? null : old[0]);
      if (before?.kind === field.kind) field.input.replaceWith(field.input = Fields.#adopted(before.input, field.input));
      if (before ? before === focused : !old.length && !at && hasKeyboard) field.input.focus({ preventScroll: true });
    }
  }

  static #adopted(input, model) {
    for (const name of ["id", "list", "aria-describedby"]) {
      if (model.hasAttribute(name)) input.setAttribute(name, model.getAttribute(name));
    }
    return input;
  }

  static #made({ name, kind, values = [], unit }, id) {
    const input = Object.assign(element(kind === "text" ? "textarea" : "input", ""), { id, autocomplete: "off" });
    const label = Object.assign(element("label", "", name, unit ? ` (${unit})` : ""), { htmlFor: id });
    const note = Object.assign(element("p", "note"), { id: `${id}-note` });
    const node = Object.assign(element("div", `field ${kind}`, label, input, note), { dir: "ltr" });
    const field = { name, kind, input, note, node, hint: "" };
    input.setAttribute("aria-describedby", note.id);
    if (kind === "text") {
      Object.assign(input, { rows: 3, spellcheck: false, dir: "ltr" });
      // With dir="auto", Chromium takes seconds over a long line, so only the start is consulted.
      input.addEventListener("input", () => input.dir = element("p", "", input.value.slice(0, 200)).matches(":dir(rtl)") ? "rtl" : "ltr");
    } else if (kind === "category") {
      const list = Object.assign(element("datalist", "", ...values.map(value => new Option(value, value))), { id: `${id}-values` });
      const rest = values.length > Fields.#MOST_NAMED ? ", …" : "";
      input.setAttribute("list", list.id);
      node.append(list);
      note.textContent = field.hint = values.length ? `Known: ${values.slice(0, Fields.#MOST_NAMED).join(", ")}${rest}` : "";
    } else {
      Object.assign(input, { type: kind, step: "any", dir: "ltr" });
      if (kind === "date") node.append(Fields.#switcher(field));
    }
    return field;
  }

  // Training takes numbers near 45,000 for a spreadsheet's dates, though they may be salaries.
  static #switcher(field) {
    const button = Object.assign(element("button", "", "Enter a number instead"), { type: "button" });
    button.addEventListener("click", () => {
      const { input } = field;
      button.textContent = `Enter a ${input.type} instead`;
      Object.assign(input, { value: "", type: input.type === "date" ? "number" : "date" }).focus();
      input.dispatchEvent(new Event("input", { bubbles: true }));
    });
    return button;
  }

  // An empty field is null, which the model takes as missing.
  get row() {
    const valueOf = ({ type, value }) => value === "" ? null : type === "number" ? Number(value) : value;
    return Object.fromEntries(this.#fields.map(({ name, input }) => [name, valueOf(input)]));
  }

  isLast(input) {
    return input === this.#fields.at(-1)?.input;
  }

  // Marks the fields that the browser cannot read, and returns a message about the first.
  check() {
    const faultOf = ({ input }) => input.validity.badInput && (input.type === "date" ? "is not a whole date." : "is not a number.");
    for (const field of this.#fields) Fields.#mark(field, faultOf(field) && `This ${faultOf(field)}`, Boolean(faultOf(field)));
    const first = this.#fields.find(faultOf);
    return first && `“${first.name}” ${faultOf(first)} Correct it, or leave it empty.`;
  }

  pointOut(unknown) {
    for (const field of this.#fields.filter(({ name }) => unknown.includes(name))) {
      Fields.#mark(field, `The model has never seen this value, and ignores it. ${field.hint}`, false);
    }
  }

  static #mark({ node, note, input, hint }, message, isInvalid) {
    node.classList.toggle("doubtful", Boolean(message));
    input.ariaInvalid = String(isInvalid);
    setText(note, message || hint);
  }
}

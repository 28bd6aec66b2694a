// The label picker: number keys for a few labels, and a search for the rest. It needs helpers.js.
"use strict";

class LabelPicker {
  static KEYS = 9;
  static MOST_LISTED = 200;  // More would take too long to draw, and nobody would read them.

  #input; #list; #onPick; #onAdd;
  #labels = []; #suggestions = []; #chosen = null;
  #options = []; #active = -1;

  // `onPick` and `onAdd` are given a label's name.
  constructor(input, list, { onPick, onAdd }) {
    [this.#input, this.#list, this.#onPick, this.#onAdd] = [input, list, onPick, onAdd];
    input.addEventListener("input", () => this.#draw());
    list.addEventListener("mousedown", event => event.preventDefault());  // The search keeps the focus.
  }

  static #fold(text) {
    return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replace(/[\s_./-]+/g, " ").trim();
  }

  // Takes pairs of name and description.
  setLabels(pairs) {
    const fold = LabelPicker.#fold, { compare } = new Intl.Collator(undefined, { numeric: true });
    this.#labels = pairs.map(([name, about]) => ({ name, about, folded: fold(name), all: fold(`${name} ${about}`) }));
    if (pairs.length > LabelPicker.KEYS) this.#labels.sort((one, other) => compare(one.name, other.name));
    this.#draw();
  }

  // Empties the search. `chosen` is the set of labels picked so far, or null if only one can be.
  offer(suggestions, chosen) {
    [this.#suggestions, this.#chosen, this.#input.value] = [suggestions, chosen, ""];
    this.#list.setAttribute("aria-multiselectable", Boolean(chosen));
    this.#draw();
  }

  // Returns whether the key was the picker's.
  press(event) {
    const { key } = event, count = this.#options.length, typed = this.#input.value;
    const option = key === "Enter" ? this.#options[this.#active] : this.#options.find(one => one.key === key);
    if (option) {
      if (!event.repeat) option.choose();
    } else if (key === "ArrowDown" || (key === "Enter" && typed.trim())) {
      this.#activate((this.#active + 1) % count);
    } else if (key === "ArrowUp") {
      this.#activate(this.#active > 0 ? this.#active - 1 : count - 1);
    } else if (key === "Escape") {
      this.offer(this.#suggestions, this.#chosen);
    } else return false;
    return true;
  }

  #draw() {
    const typed = this.#input.value;
    this.#options = [];
    this.#list.replaceChildren(...(typed.trim() ? this.#found(typed.trim()) : this.#offered(!typed)));
    // A new label is never the first choice, or a slip of the finger would make one.
    this.#activate(typed.trim() && !this.#options[0].adds ? 0 : -1);
  }

  #offered(hasKeys) {
    const labels = this.#labels, few = labels.length <= LabelPicker.KEYS;
    // A few labels keep their keys from text to text, so that the hand can learn them.
    const keyed = few ? labels : this.#suggestions.flatMap(name => labels.filter(label => label.name === name));
    const areDigits = labels.every(({ name }) => /^\d$/.test(name));
    const keyOf = (label, at) => areDigits ? label.name : String(at + 1);
    const rest = labels.filter(label => !keyed.includes(label)), fit = rest.length <= LabelPicker.MOST_LISTED;
    const listed = fit ? rest : rest.filter(({ name }) => this.#chosen?.has(name));
    const title = fit ? `${keyed.length ? "Other" : "All"} labels, A to Z` : `Type to search all ${labels.length.toLocaleString("en")} labels`;
    return [
      this.#group("keyed", labels.length ? "" : "There are no labels yet. Type a name to make the first.",
        keyed.map((label, at) => this.#label(label, true, hasKeys && keyOf(label, at)))),
      ...(rest.length ? [this.#group("rest", title, listed.map(label => this.#label(label, false)))] : []),
    ];
  }

  #found(typed) {
    const query = LabelPicker.#fold(typed), words = query.split(" ");
    const rank = ({ name, folded }) => [
      name === typed, folded === query, folded.startsWith(query),
      words.every(word => ` ${folded}`.includes(` ${word}`)), folded.includes(query),
      words.every(word => folded.includes(word)), true,
    ].indexOf(true) - (this.#suggestions.includes(name) ? 0.5 : 0);
    const found = this.#labels.filter(({ all }) => words.every(word => all.includes(word)))
      .map(label => [rank(label), label]).sort(([one], [other]) => one - other).map(([, label]) => label);
    const options = found.slice(0, LabelPicker.MOST_LISTED).map(label => this.#label(label, true));
    if (found[0]?.folded !== query) {
      const words = element("span", "words", "New label: ", element("bdi", "", typed));
      options.push(this.#option(element("div", "option new", words), { adds: true, choose: () => this.#onAdd(typed) }));
    }
    return [this.#group("found", found.length ? "" : "No label matches.", options)];
  }

  #group(kind, title, options) {
    const group = element("div", `options ${kind}`, ...(title && [element("p", "note", title)]), ...options);
    return Object.assign(group, { role: "group", ariaLabel: title || null, dir: "ltr" });
  }

  #label({ name, about }, isLarge, key) {
    // Long names often have no spaces, so they may break after an underscore.
    const parts = name.split(/(?<=_)/).flatMap(part => [part, document.createElement("wbr")]);
    const words = element("span", "words", element("bdi", "", ...parts));
    if (isLarge && about) words.append(element("small", "", about));
    const node = element("div", "option", ...(key ? [element("kbd", "", key)] : []), words);
    if (isLarge && this.#labels.length > 1 && name === this.#suggestions[0]) node.append(element("span", "flag good", "likeliest"));
    Object.assign(node, { title: about, ariaSelected: String(Boolean(this.#chosen?.has(name))) });
    return this.#option(node, { key, choose: () => this.#onPick(name) });
  }

  #option(node, option) {
    const id = `${this.#list.id}-${this.#options.push({ ...option, node })}`;
    return Object.assign(node, { id, role: "option", dir: "ltr", onclick: option.choose });
  }

  #activate(at) {
    this.#options[this.#active]?.node.classList.remove("active");
    const node = this.#options[this.#active = at]?.node;
    node?.classList.add("active");
    node?.scrollIntoView({ block: "nearest" });
    this.#input.setAttribute("aria-activedescendant", node?.id ?? "");
  }
}

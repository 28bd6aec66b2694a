// Corrects the answer that the service's page shows, and gives a receipt.
"use strict";

class Corrector {
  static #PATIENCE_MS = 60000;
  #picker = new LabelPicker(byId("search"), byId("labels"), { onPick: name => this.#pick(name), onAdd: name => this.#add(name) });
  #info; #labels; #onSaved;
  #row; #answer; #chosen = new Set(); #added = []; #busy = false;

  // `onSaved` is given the receipt.
  constructor(onSaved) {
    this.#onSaved = onSaved;
    byId("correct").addEventListener("click", () => this.#open(byId("choosing").hidden));
    byId("save").addEventListener("click", () => this.#save());
    byId("search").addEventListener("keydown", event => this.#press(event));
  }

  get isBusy() {
    return this.#busy;
  }

  setModel(info) {
    const { feedback, feedback_note: note } = info.serving;
    [this.#info, this.#labels] = [info, new Map(info.labels.map(label => [String(label), label]))];
    byId("correct").hidden = feedback === "off";
    byId("fate").textContent = {
      off: "Corrections are off. To allow them, start the service with a token in SORTAL_TOKEN.",
      recorded: `Corrections are only recorded, and change no answer yet. ${note}`,
    }[feedback] ?? "";
    if (feedback === "off") this.#open(false);
    else if (!byId("choosing").hidden) this.#list();
  }

  show(row, answer) {
    [this.#row, this.#answer, byId("correcting").hidden] = [row, answer, false];
  }

  clear() {
    this.#open(false);
    byId("correcting").hidden = true;
    if (!this.#busy) byId("receipt").replaceChildren();
  }

  #open(isOpen) {
    if (!isOpen && byId("choosing").contains(document.activeElement)) byId("correct").focus({ preventScroll: true });
    byId("choosing").hidden = !isOpen;
    Object.assign(byId("correct"), { ariaExpanded: String(isOpen), textContent: isOpen ? "Cancel" : "Correct this answer" });
    if (!isOpen) return;
    [this.#chosen, this.#added] = [new Set(this.#info.multi_label ? answered(this.#answer.predicted) : []), []];
    this.#list();
    if (hasKeyboard) byId("search").focus({ preventScroll: true });
    byId("choosing").scrollIntoView({ block: "nearest" });
  }

  #list() {
    const names = new Set([...this.#labels.keys(), ...this.#added]);
    this.#chosen = new Set([...this.#chosen].filter(name => names.has(name)));
    this.#picker.setLabels([...names].map(name => [name, this.#labels.has(name) ? "" : "New label"]));
    this.#offer();
  }

  #offer() {
    const { predicted, reasons = [] } = this.#answer, several = this.#info.multi_label, chosen = [...this.#chosen];
    const likely = [predicted, ...reasons.flatMap(({ label, rival }) => [label, rival ?? []])].flatMap(answered);
    this.#picker.offer([...new Set(likely)].slice(0, LabelPicker.KEYS), this.#chosen);
    byId("labels").ariaMultiSelectable = String(several);
    byId("save").disabled = !several && !chosen.length;
    byId("save").replaceChildren(...(byId("save").disabled ? ["Choose the right label"] : ["Save with ", ...named(chosen)]));
  }

  #pick(name) {
    if (!this.#info.multi_label) this.#chosen = new Set([name]);
    else if (!this.#chosen.delete(name)) this.#chosen.add(name);
    this.#offer();
  }

  #add(name) {
    this.#added.push(name);
    this.#list();
    this.#pick(name);
  }

  #press(event) {
    // While an input method composes, the digits, the arrows and Enter are its own.
    if (event.isComposing || event.keyCode === 229 || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape" && !byId("search").value) this.#open(false);
    else if (this.#picker.press(event)) event.preventDefault();
    else if (event.key === "Enter" && !event.repeat) {
      event.preventDefault();  // Or the button that gets the focus would be pressed too.
      byId("save").click();
    }
  }

  async #save() {
    if (this.#busy) return;
    const chosen = [...this.#chosen], added = chosen.filter(name => !this.#labels.has(name));
    const areNumbers = this.#info.labels.every(label => typeof label === "number");
    const labels = chosen.map(name => this.#labels.get(name) ?? (areNumbers && String(+name) === name ? +name : name));
    const body = { row: this.#row, label: this.#info.multi_label ? labels : labels[0], new_label: added.length > 0 };
    const before = this.#answer, box = byId("receipt");
    // The form may hold another text by the time the receipt comes.
    const text = Object.values(this.#row).find(value => value !== null), letters = Array.from(String(text).slice(0, 200));
    const subject = [...named(chosen), " for “", element("bdi", "", letters.slice(0, 60).join(""), letters.length > 60 ? "…" : ""), "”"];
    this.#busy = true;
    box.replaceChildren(element("p", "waiting", "Saving the correction…"));
    try {
      const receipt = await call("feedback", body, AbortSignal.timeout(Corrector.#PATIENCE_MS));
      if (body.row === this.#row) this.#open(false);
      box.replaceChildren(element("div", "saved",
        element("p", "", element("b", "", receipt.applied ? "Learned " : "Recorded "), ...subject, ". ",
          ...Corrector.#outcome(receipt, chosen, answered(before.predicted))),
        element("p", "note", added.length && receipt.applied ? `It has gained ${counted(added.length, "label")}. ` : "",
          "The correction is kept in ", element("bdi", "", receipt.file), ".")));
      this.#onSaved(receipt);
    } catch (error) {
      const fate = error.lost ? ["It is not known whether the service saved "] : ["Could not save "];
      box.replaceChildren(element("p", "trouble", ...fate, ...subject, `. ${error.message}`));
    } finally {
      this.#busy = false;
    }
    if (body.row === this.#row) box.scrollIntoView({ block: "nearest" });
  }

  static #outcome({ applied, predicted, note }, chosen, before) {
    const same = (some, others) => some.length === others.length && some.every(name => others.includes(name));
    const after = answered(predicted);
    if (!applied) return ["The answer has not changed. ", byId("fate").textContent.includes(note) ? "" : note];
    if (same(after, chosen)) return [same(after, before) ? "That was its answer already, so the answer has not changed." : "That is its answer now."];
    if (same(after, before)) return ["The answer has not changed: the model still says ", ...named(after), ". It needs more examples like this one."];
    return ["The model now says ", ...named(after), ". It needs more examples like this one."];
  }
}

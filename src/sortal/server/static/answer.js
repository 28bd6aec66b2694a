// Draws an answer of the service, and its reasons.
"use strict";

const MOST_MARKED = 3000;  // characters; a mark on every word of a long paste would freeze the page
const MOST_WORDS = 6, LEAST_WEIGHT = 0.005;

const answered = predicted => [predicted].flat().map(String);
const percent = share => `${+(100 * share).toFixed(1)}%`;

function drawnVerdict({ predicted, confidence, accepted }, unknown) {
  const labels = answered(predicted);
  return [
    Object.assign(element("h2", "", ...(labels.length ? named(labels) : ["No label"])), { dir: "ltr" }),
    element("p", "", `${Math.min(99, Math.round(100 * confidence))}% sure `,
      element("span", accepted ? "flag good" : "flag", accepted ? "Accepted" : "Not accepted"),
      accepted ? "" : " A person should look."),
    ...unknown.map(name => element("p", "note", "The model ignored ", element("bdi", "name", name), ", since it has never seen that value.")),
  ];
}

function meaningOfAccepted({ promise }) {
  const use = "A program can act on an accepted answer, and pass the others to a person.";
  if (!promise) {
    return `${use} This model accepts any text in which it knows a word, however unsure it is. `
      + "To accept only confident answers, train it with --accept-precision.";
  }
  const { precision, threshold, labels, levels } = promise;
  return [
    use,
    precision && `This model was trained so that at least ${percent(precision)} of its accepted answers are right, on texts like its training data.`,
    precision && (threshold === null ? "Its training data could not show that for new texts, so it accepts none of them."
      : threshold > 0 && `A new text needs a confidence of ${percent(threshold)} or more.`),
    levels.length && "If it is unsure of a whole path, it answers with the first levels alone.",
    labels.length && "A label that was given a precision of its own must also reach its own threshold.",
    "However sure it is, it does not accept a text whose words are too unfamiliar.",
  ].filter(Boolean).join(" ");
}

function drawnReasons({ text, reasons, recognised }, row, unknown) {
  if (!reasons) return [element("p", "note", "The text is too long for the service to give its reasons.")];
  const letters = Array.from(text.slice(0, 2 * MOST_MARKED)).slice(0, MOST_MARKED);  // Spans count code points.
  const isCut = letters.join("").length < text.length;
  const known = "The model has met this text before, and answers from the labels that it had. Its words alone would say the following.";
  return [...(recognised ? [element("p", "note", known)] : []), ...reasons.map(one => {
    const name = label => element("bdi", "name", String(label)), { label, rival, score } = one;
    const title = rival !== null ? [...(score < 0 ? [name(label), " against "] : ["Why ", name(label), " and not "]), name(rival)]
      : [score > 0 ? "Why " : "Why not ", name(label)];
    const most = [...one.spans, ...one.columns].reduce((most, { weight }) => Math.max(most, Math.abs(weight)), 0);
    const section = element("section", "", Object.assign(element("h3", "", ...title), { dir: "ltr" }),
      weightsTable(one, row, unknown),
      text.trim() ? markedText(letters, one.spans, most) : "",
      element("p", "note", "Green speaks for ", name(label), ", and orange ", ...(rival === null ? ["against it"] : ["for ", name(rival)]), ".",
        isCut ? ` The first ${counted(MOST_MARKED, "character")} are shown, but the weights cover the whole text.` : "",
        one.exact ? "" : " The model is not linear, so the weights are approximate."));
    return Object.assign(section, { dir: "ltr" });
  })];
}

function markedText(letters, spans, most) {
  const line = element("p", "marked");
  let at = 0;
  for (const { start, end, weight } of spans) {
    if (end > letters.length) break;
    const share = Math.abs(weight) / most;
    if (share < 0.05) continue;
    const mark = element("mark", `${weight > 0 ? "for" : "against"}${share > 0.5 ? " strong" : ""}`, letters.slice(start, end).join(""));
    mark.removeAttribute("dir");
    line.append(letters.slice(at, start).join(""), Object.assign(mark, { title: weight.toFixed(2) }));
    at = end;
  }
  line.append(letters.slice(at).join(""));
  return line;
}

// Every column and the heaviest words, on one scale, so that what decided the answer comes first.
function weightsTable({ words, columns, bias, exact }, row, unknown) {
  const heaviestFirst = (one, other) => Math.abs(other.weight) - Math.abs(one.weight);
  const ranked = words.toSorted(heaviestFirst), rest = ranked.slice(MOST_WORDS);
  const counts = ({ weight }) => Math.abs(weight) >= LEAST_WEIGHT, aside = text => [element("small", "", text)];
  const parts = [
    ...[
      ...ranked.slice(0, MOST_WORDS).filter(counts).map(({ text, weight }) => ({ weight, name: ["“", element("bdi", "", text.slice(0, 60)), "”"] })),
      // The reply has a date as a day number, so the value comes from the form.
      ...columns.map(({ column, weight }) => ({ weight, name: [
        element("bdi", "name", column), " = ", element("bdi", "", String(row[column] ?? "(missing)")),
        ...(unknown.includes(column) ? aside(" (never seen)") : []),
      ] })),
    ].sort(heaviestFirst),
    ...[
      { name: aside(counted(rest.length, "other word")), weight: rest.reduce((sum, { weight }) => sum + weight, 0) },
      { name: aside("Bias, the same for any text"), weight: exact ? bias : 0 },
    ].filter(counts),
  ];
  const most = Math.max(LEAST_WEIGHT, ...parts.map(({ weight }) => Math.abs(weight)));
  const table = element("table", "weights", ...parts.map(({ name, weight }) => {
    const bar = element("div", ""), amount = Math.abs(weight).toFixed(2);
    bar.style.setProperty("--size", `${50 * Math.abs(weight) / most}%`);
    return element("tr", weight < 0 ? "against" : "for", Object.assign(element("th", "", ...name), { scope: "row" }),
      element("td", "scale", bar), element("td", "number", `${+amount ? (weight < 0 ? "−" : "+") : ""}${amount}`));
  }));
  for (const node of [table, ...table.querySelectorAll("tr, th, td")]) node.dir = "ltr";
  return table;
}

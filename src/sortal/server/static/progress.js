// Shows the estimate, its curve, and whether more labels still pay.
"use strict";

function showProgress({ progress, measured, counts }) {
  const { metric, value = "", interval, rows, curve = [], pays = null, by_model } = progress ?? {};
  byId("metric").textContent = progress ? `Estimated ${metric}` : measured ? "No estimate yet" : "Measuring…";
  byId("score").textContent = value;
  byId("interval").textContent = progress
    ? `95% interval: ${interval}, from ${counted(rows, "text")} drawn at random.`
      + (by_model ? " Rows are model-labelled, so this measures agreement with that model." : "")
    : `Only texts drawn at random give an honest estimate. They come up as you go: ${counts.random} so far.`;
  byId("pays").textContent = !progress ? "" : pays === null ? "It is not yet clear whether more labels will help."
    : pays ? "The score is still rising, so more labels will help." : "The score has levelled off, so more labels will gain little.";
  byId("curve").toggleAttribute("hidden", curve.length < 2);
  if (curve.length > 1) drawCurve(byId("curve"), curve);
}

// Each point is the number of answers, the score, and the score as it is written.
function drawCurve(svg, points) {
  function shape(tag, attributes, ...children) {
    const made = document.createElementNS(svg.namespaceURI, tag);
    for (const pair of Object.entries(attributes)) made.setAttribute(...pair);
    made.append(...children);
    return made;
  }
  const [first, last] = [points[0], points.at(-1)], scores = points.map(([, score]) => score);
  // The axis spans ten points at least, so that noise does not look like a slope.
  const top = Math.max(...scores), span = Math.max(top - Math.min(...scores), 0.1);
  const x = ([answers]) => 4 + 242 * (answers - first[0]) / (last[0] - first[0] || 1);
  const y = ([, score]) => 18 + 68 * (top - score) / span;
  const told = ([answers, , written]) => `${written} after ${counted(answers, "answer")}`;
  const end = { x: 250, "text-anchor": "end" };
  svg.ariaLabel = points.map(told).join(", ");
  svg.replaceChildren(
    shape("line", { x2: 250, y1: 104, y2: 104 }),
    shape("polyline", { points: points.map(point => [x(point), y(point)]).join(" ") }),
    ...points.map(point => shape("circle", { cx: x(point), cy: y(point), r: 3.5 }, shape("title", {}, told(point)))),
    shape("text", { y: y(first) + 15 }, first[2]),
    shape("text", { ...end, y: y(last) - 8 }, last[2]),
    shape("text", { y: 118 }, first[0].toLocaleString("en")),
    shape("text", { ...end, y: 118 }, counted(last[0], "answer")),
  );
}

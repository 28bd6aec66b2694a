// The confusion matrix: its keys, its texts and its printing. This follows page.js.

function wireMap(section) {
  const map = section.querySelector(".map");
  const [corner, ...across] = map.tHead.rows[0].cells;
  const down = all("tbody th", map);
  const dialog = section.querySelector("dialog");
  const cellAt = (row, column) => (column >= 0 ? map.tBodies[0].rows[row]?.cells[column + 1] : undefined);
  const placeOf = (cell) => cell.dataset.cell?.split("-").map(Number) ?? [cell.parentNode.sectionRowIndex, cell.cellIndex - 1];
  const name = (at) => make("bdi", { className: "name", textContent: down[at].title });
  const cellOf = (target) => target.closest(".map td, [data-cell]");

  function show(cell) {
    const [row, column] = placeOf(cell);
    const texts = all(`${row === column ? "#right" : "#mistakes"} [data-cells~="${row}-${column}"]`).map((item) =>
      Object.assign(item.cloneNode(true), { hidden: false, className: "" }),
    );
    const rows = Number(cellAt(row, column).textContent);
    const title = row === column ? [", predicted correctly"] : [" predicted as ", name(column)];
    const sample = texts.length < rows ? `, of which this page holds ${commas(texts.length)}` : "";
    dialog.querySelector("h3").replaceChildren(name(row), ...title);
    dialog.querySelector(".note").textContent = `${commas(rows)} text${rows === 1 ? "" : "s"}${sample}`;
    dialog.querySelector("ul").replaceChildren(...texts);
    (cell.matches("td") ? enter(cell) : cell).focus({ preventScroll: true }); // Closing returns here.
    dialog.showModal();
    dialog.scrollTop = 0;
  }

  function point(cell) {
    for (const own of all(".pointed", map)) own.classList.remove("pointed");
    if (!cell) return;
    const [row, column] = placeOf(cell);
    for (const own of [down[row].parentNode, across[column], all("col", map)[column + 1]]) own.classList.add("pointed");
  }

  // The map is one stop for the Tab key, at the cell that was last visited.
  function enter(cell) {
    const last = map.querySelector("[tabindex='0']");
    if (last) last.tabIndex = -1;
    cell.tabIndex = 0;
    return cell;
  }

  function destination(cell, { key, shiftKey }) {
    let [row, column] = placeOf(cell);
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[key];
    if (!step) return { Home: cellAt(row, 0), End: cellAt(row, across.length - 1) }[key];
    let next;
    do next = cellAt((row += step[0]), (column += step[1]));
    while (shiftKey && next?.textContent === "");
    return next ?? cell;
  }

  map.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const next = destination(event.target, event);
    if (next) enter(next).focus({ preventScroll: true });
    else if (event.key === "Enter" || event.key === " ") show(event.target);
    else return;
    event.preventDefault();
  });
  map.addEventListener("focusin", ({ target }) => {
    point(target);
    if (!target.matches(":focus-visible")) return;
    // Or the cell could lie under the pinned names.
    map.parentNode.style.scrollPadding = `${corner.offsetHeight}px 0 0 ${corner.offsetWidth}px`;
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  section.addEventListener("pointerover", ({ target }) => point(cellOf(target)));
  section.addEventListener("click", ({ target }) => {
    if (cellOf(target)) show(cellOf(target));
    else if (target.matches("dialog, dialog button")) dialog.close();
  });
  map.setAttribute("role", "grid");
  map.parentNode.tabIndex = -1; // Firefox would stop at the scrolling box first.
  enter(cellAt(0, 0));
}

// Paper cannot scroll, so a wide map is printed as several, each with some of the columns.
function splitForPrint(map) {
  const ROOM = 740; // pixels for the columns, beside the names, at the zoom that page.css prints with
  const sheets = make("div", { className: "sheets" });
  addEventListener("beforeprint", () => {
    const widths = [...map.tHead.rows[0].cells].slice(1).map((cell) => cell.getBoundingClientRect().width);
    const total = widths.reduce((sum, width) => sum + width);
    if (!total) return;
    const parts = map.matches(".few") ? 1 : Math.ceil(total / ROOM);
    let before = 0;
    const partOf = widths.map((width) => Math.floor((((before += width) - width / 2) / total) * parts));
    sheets.replaceChildren();
    for (let part = 0; part < parts; part++) {
      const [copy, first, last] = [map.cloneNode(true), partOf.indexOf(part), partOf.lastIndexOf(part) + 1];
      for (const row of [copy.querySelector("colgroup"), ...copy.rows])
        [...row.children].forEach((cell, at) => at && (at <= first || at > last) && cell.remove());
      if (parts > 1) copy.createCaption().textContent = `Columns ${first + 1} to ${last} of ${widths.length}`;
      sheets.append(copy);
    }
    map.parentNode.after(sheets);
  });
  addEventListener("afterprint", () => sheets.remove());
}

all("#confusion").forEach(wireMap);
all(".map").forEach(splitForPrint);

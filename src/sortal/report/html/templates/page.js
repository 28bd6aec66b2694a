"use strict";
// Users' text is only ever copied as nodes or read as text, never parsed as HTML.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const commas = (number) => number.toLocaleString("en");

function linkSections(nav, sections) {
  for (const section of sections) {
    const link = { href: `#${section.id}`, textContent: section.dataset.name };
    nav.append(Object.assign(document.createElement("a"), link));
  }
  nav.hidden = sections.length < 3;
}

function foldList(list) {
  const items = all(".items > *", list);
  const [search, input, count, more] = [".search", "input", "output", ".more"].map((selector) =>
    list.querySelector(selector),
  );
  const plain = (text) => text.normalize("NFKC").toLowerCase();
  const texts = items.map((item) => plain(all("p, bdi", item).map((part) => part.textContent).join("\n")));
  const step = Number(list.dataset.step);
  let limit = step;

  function draw() {
    const words = input ? plain(input.value).split(/\s+/) : [];
    let found = 0;
    items.forEach((item, at) => {
      item.hidden = !words.every((word) => texts[at].includes(word)) || ++found > limit;
    });
    more.hidden = found <= limit;
    more.textContent = `Show more (${commas(found - limit)} left)`;
    if (count) count.textContent = input.value ? `${commas(found)} of ${commas(items.length)}` : "";
  }

  more.addEventListener("click", () => ((limit += 100), draw()));
  input?.addEventListener("input", () => ((limit = step), draw()));
  if (search) search.hidden = false;
  draw();
}

function wireHeatMap(section) {
  const [down, across] = [all(".down span", section), all(".across span", section)];
  const [rowBand, columnBand] = all(".band", section);
  const dialog = section.querySelector("dialog");
  const placeOf = (cell) => cell.dataset.cell.split("-").map(Number);
  const name = (at) => Object.assign(down[at].firstChild.cloneNode(true), { className: "name" });

  function show(cell) {
    const [row, column] = placeOf(cell);
    const holds = `[data-cells~="${cell.dataset.cell}"]`;
    const texts = all(`${row === column ? "#right" : "#mistakes"} ${holds}`).map((item) =>
      Object.assign(item.cloneNode(true), { hidden: false }),
    );
    const rows = Number(cell.dataset.rows);
    const title = row === column ? [", rightly predicted"] : [" taken for ", name(column)];
    const sample = texts.length < rows ? `, of which this page holds ${commas(texts.length)}` : "";
    dialog.querySelector("h3").replaceChildren(name(row), ...title);
    dialog.querySelector(".note").textContent = `${commas(rows)} text${rows > 1 ? "s" : ""}${sample}`;
    dialog.querySelector("ul").replaceChildren(...texts);
    dialog.showModal();
    dialog.scrollTop = 0;
  }

  function point(cell) {
    const [row, column] = cell ? placeOf(cell) : [0, 0];
    for (const span of all(".pointed", section)) span.className = "";
    if (cell) down[row].className = across[column].className = "pointed";
    rowBand.y.baseVal.value = row;
    columnBand.x.baseVal.value = column;
    rowBand.height.baseVal.value = columnBand.width.baseVal.value = cell ? 1 : 0;
  }

  section.addEventListener("pointerover", ({ target }) => point(target.closest("[data-cell]")));
  section.addEventListener("click", ({ target }) => {
    if (target.closest("[data-cell]")) show(target.closest("[data-cell]"));
    else if (target.matches("dialog, dialog button")) dialog.close();
  });
}

linkSections(document.querySelector("nav"), all("section"));
all("[data-step]").forEach(foldList);
all("#confusion").forEach(wireHeatMap);

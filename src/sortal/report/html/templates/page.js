"use strict";
// Users' text is only ever copied as nodes or read as text, never parsed as HTML.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const commas = (number) => number.toLocaleString("en");
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function linkSections(nav, sections) {
  nav.append(...sections.map(({ id, dataset }) => make("a", { href: `#${id}`, textContent: dataset.name })));
  nav.hidden = sections.length < 3;
}

// Items past the limit are folded on a screen only, so that they are all printed.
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
    const query = input?.value.trim() ?? "";
    const words = plain(query).split(/\s+/);
    let found = 0;
    items.forEach((item, at) => {
      item.hidden = !words.every((word) => texts[at].includes(word));
      item.classList.toggle("folded", !item.hidden && ++found > limit);
    });
    more.hidden = found <= limit;
    more.textContent = `Show more (${commas(found - limit)} left)`;
    if (count) count.textContent = query && `Showing the matches for “${query}”: ${commas(found)} of ${commas(items.length)}`;
  }

  more.addEventListener("click", () => {
    const next = list.querySelector(".folded");
    limit += 100;
    draw();
    next.tabIndex = -1; // The button may be gone, and reading goes on from here.
    next.focus();
  });
  input?.addEventListener("input", () => ((limit = step), draw()));
  if (search) search.hidden = false;
  draw();
}

// A phone draws no scroll bar, so a table that scrolls says so.
function markOverflow(box) {
  const hint = make("p", { className: "note hint" });
  function update() {
    const ways = [];
    if (box.scrollWidth > box.clientWidth + 1) ways.push("sideways for more columns");
    if (box.scrollHeight > box.clientHeight + 1) ways.push("down for more rows");
    Object.assign(hint, { hidden: !ways.length, textContent: `Scroll ${ways.join(", and ")}.` });
    if (ways.length && !box.querySelector(".map")) box.tabIndex = 0;
  }
  box.before(hint);
  update();
  const watcher = new ResizeObserver(() => requestAnimationFrame(update));
  for (const part of [box, box.firstElementChild]) watcher.observe(part);
}

function openForPrint(details) {
  let open;
  addEventListener("beforeprint", () => ((open = details.open), (details.open = true)));
  addEventListener("afterprint", () => (details.open = open));
}

linkSections(document.querySelector("nav"), all("section"));
all("[data-step]").forEach(foldList);
all(".scroll").forEach(markOverflow);
all("details").forEach(openForPrint);

// Shows groups of like texts, each with a form that names it.
"use strict";

// `nameGroup` takes a name and the ticked rows, and gives the label, or nothing if it failed.
async function showGroups(nameGroup) {
  const list = byId("group-list");
  list.replaceChildren(element("p", "card", "Looking for groups…"));
  try {
    const groups = (await call("groups", {})).filter(({ examples }) => examples.length);
    list.replaceChildren(...groups.map(group => groupForm(group, nameGroup)));
    if (!groups.length) list.append(element("p", "card", "There are no groups to name."));
    if (hasKeyboard) list.querySelector("[type=text]")?.focus({ preventScroll: true });
  } catch (error) {
    list.replaceChildren(element("p", "card", `No groups could be shown. ${error.message}`));
  }
}

function groupForm({ terms, size, examples }, nameGroup) {
  const input = properties => Object.assign(document.createElement("input"), properties);
  const boxes = examples.map(([row]) => input({ type: "checkbox", checked: true, value: row }));
  const name = input({
    type: "text", dir: "auto", required: true, maxLength: 200, autocomplete: "off",
    placeholder: "Name this group", ariaLabel: `Name for the group: ${terms.join(", ")}`,
  });
  name.setAttribute("list", "names");
  const title = element("h3", "", terms.join(" · "), " ", element("small", "", counted(size, "text")));
  const form = element("form", "card", title,
    ...examples.map(([, text], at) => element("label", "", boxes[at], element("span", "", text))),
    element("div", "naming", name, element("button", "", "Save")));
  form.addEventListener("submit", async event => {
    event.preventDefault();
    const rows = boxes.filter(box => box.checked).map(box => Number(box.value));
    const label = await nameGroup(name.value, rows);
    if (label === undefined) return;
    const done = element("div", "", "✓ ", element("bdi", "name", label), ` has ${counted(rows.length, "text")} from this group.`);
    form.replaceChildren(title, done);
    let next = form;
    while (next && !next.querySelector("[type=text]")) next = next.nextElementSibling;
    if (hasKeyboard) (next?.querySelector("[type=text]") ?? byId("start")).focus({ preventScroll: true });
    (next ?? byId("start")).scrollIntoView({ block: "nearest" });
  });
  return form;
}

// Writes the form's request as curl and Python, ready to be run.
"use strict";

class Snippets {
  static #LONGEST = 2000;  // A shell refuses a very long argument.
  static #EXAMPLE = "Your text here";
  #language = "curl"; #serving; #row;

  constructor() {
    for (const language of ["curl", "python"]) {
      byId(`in-${language}`).addEventListener("click", () => {
        byId(`in-${this.#language}`).ariaPressed = "false";
        byId(`in-${this.#language = language}`).ariaPressed = "true";
        this.show(this.#serving, this.#row);
      });
    }
    byId("copy").addEventListener("click", () => this.#copy());
  }

  show(serving, row) {
    [this.#serving, this.#row] = [serving, row];
    const { fields, needs_token: needsToken } = serving, isLong = value => value?.length > Snippets.#LONGEST;
    const cells = fields.map(({ name }) => [name, isLong(row[name]) ? Snippets.#EXAMPLE : row[name]]);
    if (cells.every(([, value]) => value === null)) cells[0][1] = Snippets.#EXAMPLE;
    const body = none => {
      const spelled = value => value === null ? none : JSON.stringify(value);
      return cells.length === 1 ? `{"texts": [${spelled(cells[0][1])}]}`
        : `{"rows": [{${cells.map(cell => cell.map(spelled).join(": ")).join(", ")}}]}`;
    };
    const write = this.#language === "curl" ? Snippets.#curl : Snippets.#python;
    byId("code").textContent = write(addressOf("predict").href, body, needsToken).filter(line => line !== false).join("\n");
    byId("code-note").textContent = [
      needsToken && "Set SORTAL_TOKEN to the service's token first.",
      Object.values(row).some(isLong) && `“${Snippets.#EXAMPLE}” stands for the long text.`,
    ].filter(Boolean).join(" ");
    [byId("request").hidden, byId("copied").textContent] = [false, ""];
  }

  static #curl(address, body, needsToken) {
    const quoted = text => `'${text.replaceAll("'", "'\\''")}'`;
    return [
      `curl ${address.includes("[") ? "-g " : ""}${quoted(address)} \\`,
      needsToken && `  -H "Authorization: Bearer $SORTAL_TOKEN" \\`,
      "  -H 'Content-Type: application/json' \\",
      `  -d ${quoted(body("null"))}`,
    ];
  }

  static #python(address, body, needsToken) {
    return [
      "import json",
      needsToken && "import os",
      "from urllib.request import Request, urlopen",
      "",
      `url = ${JSON.stringify(address)}`,
      `body = ${body("None")}`,
      'headers = {"Content-Type": "application/json"}',
      needsToken && 'token = os.environ["SORTAL_TOKEN"]',
      needsToken && 'headers["Authorization"] = f"Bearer {token}"',
      "request = Request(url, json.dumps(body).encode(), headers)",
      "with urlopen(request) as response:",
      "    print(json.load(response))",
    ];
  }

  async #copy() {
    let isCopied = true;
    try {
      await navigator.clipboard.writeText(byId("code").textContent);
    } catch {  // Over plain HTTP, only a page on this machine has a clipboard.
      getSelection().selectAllChildren(byId("code"));
      isCopied = document.execCommand("copy");
    }
    byId("copied").textContent = isCopied ? "Copied." : "Selected. Copy it with Ctrl-C.";
  }
}

"""The JavaScript loader: its sources, its batches, its errors and its memory."""

import re
import shutil
import subprocess

import pytest
from export.hosts import TOP, assert_like_python, generated_rows, in_node
from support import ROOT

TEXT = "I was charged twice"
MESSAGES = """
    const messages = [];
    for (const code of given) {
      try { await eval(code); messages.push("no error"); } catch (e) { messages.push(e.message); }
    }
    return messages;
"""
# The loader keeps its instance to itself, so this watches the next one being made.
WATCHED = """
    const instantiate = WebAssembly.instantiate;
    let memory;
    WebAssembly.instantiate = async (module) => {
      const instance = await instantiate(module);
      memory = instance.exports.memory;
      return instance;
    };
    const watched = await load();
"""


def test_it_loads_from_any_source(exported):
    model, folder = exported("format2-quick")
    code = """
        const bytes = readFileSync("model.wasm");
        const { pathToFileURL } = await import("node:url");
        const sources = [
          bytes, new Uint8Array(bytes).buffer, new WebAssembly.Module(bytes), new Blob([bytes]),
          new Response(bytes), Promise.resolve(new Response(bytes)), "model.wasm",
          pathToFileURL("model.wasm"), pathToFileURL("model.wasm").href,
        ];
        return Promise.all(sources.map(async (source) => (await load(source)).classify(given)));
    """
    assert in_node(folder, code, TEXT) == [pytest.approx(model.classify(TEXT).to_dict())] * 9


@pytest.mark.parametrize("name", ["format2-repeats", "format2-tree-multi-label"])
def test_an_answer_does_not_depend_on_its_batch(name, exported):
    model, folder = exported(name)
    rows = generated_rows(name)[0]
    rows[100:100] = ["", "退款 parcel " * 40_000, rows[0] * 3_000]  # the memory grows in mid-batch
    code = f"""
        const options = {{ top: {TOP} }};
        function* asking() {{ for (const row of given) {{ model.classify("x"); yield row; }} }}
        return [
          model.predict(given, options),
          model.predict(asking(), options),
          given.map((row) => model.classify(row, options)),
          model.predict([]),
        ];
    """
    together, generated, alone, none = in_node(folder, code, rows)
    assert together == generated == alone and none == []
    assert_like_python(model, rows, together)


def test_missing_values_and_a_large_top(exported):
    model, folder = exported("format2-extra-columns")
    code = """
        const rows = [null, undefined, NaN, Infinity, new Date(NaN)].map(
          (size) => ({ body: given, sender: size ? null : size, size }));
        return [model.predict([given, ...rows]), model.classify(null, { top: 2 ** 40 }).ranking];
    """
    answers, ranking = in_node(folder, code, TEXT)
    assert answers == [pytest.approx(model.classify(TEXT).to_dict(), abs=1e-4)] * 6
    assert [own["label"] for own in ranking] == model.rank([""], 99).labels[0]


def test_errors_say_what_is_wrong_and_leave_the_model_usable(exported):
    model, folder = exported("format2-extra-columns")
    cases = {
        "model.classify()": "an object with body, sender, size, but got undefined",
        "model.classify(['a'])": "For many, use predict",
        "model.predict('a')": "For one, use classify",
        "model.predict(['a', 3])": "but got a number",
        "model.classify({ body: 'a', size: 1 })": 'lacks "sender"',
        "model.classify({ body: {}, sender: 'a', size: 1 })": '"body" must be a string',
        "model.classify({ body: 'a', sender: 'a', size: '1,5' })": '"size" must be a number',
        "model.classify('a', { top: 0 })": "top must be a whole number",
        "model.classify('a'.repeat(100e6 + 1))": "100 MB",
        "model.classify('é'.repeat(50e6 + 1))": "100 MB",
        "load(readFileSync('index.mjs'))": "Cannot load this as an exported model.wasm",
        "load(new Response('', { status: 404 }))": "status 404",
        "load(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]))": "Run `sortal export` again",
        f"{{ throw new Error(model.predict(['{TEXT}'])[0].confidence.toFixed(3)) }}": (
            f"{model.classify(TEXT).confidence:.3f}"
        ),
    }
    for part, message in zip(cases.values(), in_node(folder, MESSAGES, [*cases]), strict=True):
        assert part in message


@pytest.mark.parametrize(("name", "calls"), [("format2-quick", 1_000_000), ("cleaners", 50_000)])
def test_memory_stays_flat(name, calls, exported):
    code = f"""{WATCHED}
        const texts = ["", "where is my parcel", "<b>ＲＥＦＵＮＤ</b> cafe\\u0301", "\\ud83d"];
        const run = (calls) => {{
          for (let call = 0; call < calls; call++) watched.classify(texts[call % 4]);
          watched.predict(Array(calls / 10).fill(texts[2]));
          return memory.buffer.byteLength;
        }};
        return [run(10_000), run(given)];
    """
    early, late = in_node(exported(name)[1], code, calls)
    assert early == late < 32_000_000


def test_the_manual_s_example_runs_and_the_package_imports_by_name(quick_model, tmp_path):
    if not (node := shutil.which("node")):
        pytest.skip("needs Node")
    page = (ROOT / "docs/guides/export.md").read_text("utf-8")
    example = re.search(r"```js\n(.*?)```", page, re.S)[1]
    quick_model.export(tmp_path / "router")
    shutil.copytree(tmp_path / "router", tmp_path / "node_modules/router")
    for code in example, example.replace("./router/index.mjs", "router"):
        (tmp_path / "app.mjs").write_text(code, "utf-8")
        assert "billing" in subprocess.check_output([node, tmp_path / "app.mjs"], text=True)

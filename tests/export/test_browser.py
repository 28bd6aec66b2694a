"""Exports in Chromium. Skipped unless Playwright is installed and Chromium is on PATH."""

import functools
import json
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from export.hosts import EXPORTED, TOP, assert_like_python, generated_rows
from support import ROOT

PAGE = ROOT / "examples/classify.html"


@pytest.fixture(scope="module")
def site(exports, quick_model):
    """The address at which the exports are served, with the example's page and its model."""
    shutil.copy(PAGE, exports)
    quick_model.export(exports / "router")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=exports)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def tab(browser):
    errors, page = [], browser.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def test_chromium_answers_as_python_does(tab, site, exported):
    tab.goto(site)
    code = f"""async ([name, rows]) => {{
        const {{ load }} = await import(`/${{name}}/index.mjs`);
        return JSON.stringify((await load()).predict(JSON.parse(rows), {{ top: {TOP} }}));
    }}"""
    for name in EXPORTED:
        model, _ = exported(name)
        for rows in generated_rows(name, count=60):
            answers = json.loads(tab.evaluate(code, [name, json.dumps(rows)]))
            assert_like_python(model, rows, answers)


@pytest.mark.parametrize("served", [True, False], ids=["served", "as a file"])
def test_the_example_classifies_as_you_type_offline(tab, site, exports, quick_model, served):
    tab.goto(f"{site}/{PAGE.name}" if served else PAGE.as_uri())
    if not served:
        tab.set_input_files("input", exports / "router")
    tab.wait_for_selector("textarea:enabled")
    tab.context.set_offline(True)
    for text in "I was charged twice", "where is my parcel":
        tab.fill("textarea", text)
        assert tab.inner_text("output") == quick_model.classify(text).predicted
        shown = tab.locator("td:first-child").all_inner_texts()
        assert shown == quick_model.rank([text], 5).labels[0]

"""The service's page, in Chromium."""

import ast
import json
import os
import shutil
import subprocess
import sys

import pytest

import sortal

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = '<img src=x onerror="window.ran=1">'
CHARGED = "I was charged twice"
PATIENCE = 120_000  # Kernels may have to compile.
PROXY_PAGE = {"content_type": "text/html", "body": "<h1>nginx</h1>"}


@pytest.fixture
def open_page(browser):
    """Afterwards, no script may have failed, broken the page's policy or asked another server."""
    tabs, faults = [], []

    def open_page(call):
        login = {"username": "", "password": call.token} if call.token else None
        tab = browser.new_page(viewport={"width": 360, "height": 600}, http_credentials=login)
        tabs.append(tab)
        tab.set_default_timeout(PATIENCE)
        tab.on("request", lambda sent: sent.url.startswith(call.url) or faults.append(sent.url))
        tab.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        for event in "pageerror", "dialog":
            tab.on(event, lambda fault: faults.append(fault))
        tab.goto(call.url)
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert not faults


def shows(tab, selector, text):
    expect(tab.locator(selector)).to_contain_text(text, timeout=PATIENCE)


def classify(tab, **values):
    for name, value in values.items():
        tab.get_by_label(name, exact=True).fill(value)
    tab.click("#classify")
    return tab.locator("#verdict h2").text_content()


def correct(tab, *names):
    tab.click("#correct")
    for name in names:
        tab.get_by_role("option", name=name).click()
    tab.click("#save")


def poll(tab):
    tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def recorded(call):
    return [record["label"] for record in call.service.journal.after(0)]


def test_texts_and_labels_stay_text(serve, open_page):
    model = sortal.train(["red apple", "blue sky"] * 3, [MARKUP, "sky"] * 3, effort="quick")
    tab = open_page(serve(model, token="t"))
    assert classify(tab, text=(text := f"😀 {MARKUP} apple {'w' * 200}")) == MARKUP
    assert tab.locator(".marked").text_content() == text
    assert tab.locator("mark.for").all_text_contents() == ["apple"]
    correct(tab, "onerror")
    shows(tab, "#receipt", f"Learned {MARKUP} for “😀 {MARKUP}")
    assert tab.locator("img").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    tab.get_by_label("text", exact=True).fill("זברה")
    expect(tab.locator("textarea")).to_have_css("direction", "rtl")
    shows(tab, "#verdict", "Not accepted")


def test_corrections_of_one_label_get_a_receipt(serve, open_page, path):
    tab = open_page(call := serve(path, token="t"))
    assert classify(tab, text=CHARGED) == "billing"
    correct(tab, "account", "billing")  # the second takes the place of the first
    shows(tab, "#receipt", "its answer already, so the answer has not changed")
    shows(tab, "#receipt", "router.feedback.jsonl")

    classify(tab, text="my zebra needs a lawyer")
    expect(tab.locator("#receipt")).to_be_empty()
    tab.click("#correct")
    tab.keyboard.type("légal")
    for _ in range(3):  # to reach the new label, to choose it and to save
        tab.keyboard.press("Enter")
    shows(tab, "#receipt", "Learned légal for “my zebra needs a lawyer”. That is its answer now.")
    shows(tab, "#verdict h2", "légal")
    shows(tab, "#model", "7 labels")
    expect(tab.locator("#correct")).to_be_focused()
    expect(tab.locator("#swapped")).to_be_empty()
    assert recorded(call) == ["billing", "légal"]

    classify(tab, text=CHARGED)
    kept = {"applied": True, "file": "f", "predicted": "billing", "note": None, "model": ""}
    tab.route("**/feedback", lambda route: route.fulfill(json=kept))
    correct(tab, "delivery")
    shows(tab, "#receipt", "has not changed: the model still says billing")


def test_corrections_of_several_labels_or_none(serve, open_page):
    texts = [f"{words} {n}" for n in range(8) for words in ("red apple", "blue sky", "green tea")]
    model = sortal.train(texts, [[1], [2], [1, 3]] * 8, effort="quick")
    tab = open_page(call := serve(model, token="t"))
    assert classify(tab, text="red apple") == "1"
    tab.click("#correct")
    tab.keyboard.type("2 7")  # a key, and then a search for a number
    for _ in range(3):
        tab.keyboard.press("Enter")
    shows(tab, "#receipt", "Learned 1, 2, 7")
    assert classify(tab, text="blue sky") == "2"
    correct(tab, "2")
    shows(tab, "#receipt", "Learned no label")
    assert recorded(call) == [[1, 2, 7], []]


def test_it_says_what_becomes_of_corrections_and_what_is_accepted(serve, open_page, path, promised):
    classify(tab := open_page(serve(path)), text=CHARGED)
    shows(tab, "#fate", "Corrections are off")
    expect(tab.locator("#correct")).to_be_hidden()
    tab.get_by_text("What does “accepted” mean?").click()
    expect(tab.get_by_text("accepts any text in which it knows a word")).to_be_visible()

    classify(tab := open_page(serve(promised, token="t")), text=CHARGED)
    shows(tab, "#accepting", "at least 80% of its accepted answers are right")
    shows(tab, "#fate", "only recorded")
    correct(tab, "delivery")
    shows(tab, "#receipt", f"Recorded delivery for “{CHARGED}”. The answer has not changed.")
    shows(tab, "#receipt", "promised.pending.jsonl")


def test_fields_suit_their_columns_and_are_among_the_reasons(serve, open_page, dated_model):
    tab = open_page(serve(dated_model))
    plan, day = tab.get_by_label("plan"), tab.get_by_label("opened")
    assert plan.evaluate("input => [...input.list.options].map(o => o.value)") == ["free", "gold"]
    assert tab.get_by_label("amount ($)").get_attribute("type") == "number"
    assert day.get_attribute("type") == "date"
    assert classify(tab, message="help me", plan="GOLD", opened="2026-03-02") == "gold desk"
    reasons = tab.locator(".weights th").all_text_contents()
    assert reasons[0] == "plan = GOLD"
    assert {"opened = 2026-03-02", "amount = (missing)"} < set(reasons)
    expect(tab.locator(".doubtful")).to_have_count(0)

    classify(tab, plan="glod")
    shows(tab, ".field.doubtful", "never seen this value, and ignores it. Known: free, gold")
    shows(tab, "#verdict", "ignored plan")
    tab.get_by_label("amount").press_sequentially("1e")
    shows(tab, "#verdict", "“amount” is not a number")
    tab.get_by_role("button", name="Enter a number instead").click()
    assert day.get_attribute("type") == "number"


def test_it_waits_in_view_and_never_shows_another_texts_answer(serve, open_page, columns_model):
    tab, held = open_page(serve(columns_model)), []
    assert classify(tab, subject="help", plan="gold") == "gold desk"
    expect(tab.locator("#verdict")).to_be_in_viewport(ratio=1)
    expect(tab.locator(".weights tr").first).to_be_in_viewport()

    tab.route("**/explain", lambda route: held.append(route))
    with tab.expect_request("**/explain"):
        tab.get_by_label("subject").fill("help again")
        assert tab.inner_text("#result").strip() == "Classifying…"
    with tab.expect_request("**/explain"):
        tab.get_by_label("plan").fill("free")
        held[0].continue_()  # the answer about gold comes late
    assert tab.inner_text("#result").strip() == "Classifying…"
    held[1].continue_()
    shows(tab, "#verdict", "free desk")


def test_errors_are_plain(serve, open_page, path):
    tab = open_page(serve(path, token="t", max_body=1_000))
    classify(tab, text=CHARGED)
    tab.route("**/feedback", lambda route: route.fulfill(status=504, **PROXY_PAGE))
    correct(tab, "delivery")
    shows(tab, "#receipt", "not known whether the service saved delivery")
    tab.get_by_label("text", exact=True).fill("long " * 300)
    shows(tab, "#verdict", "too long for this service")
    for status, reply in (200, PROXY_PAGE), (403, {"json": {"error": 1}}), (502, PROXY_PAGE):
        tab.route("**/*", lambda route, _, s=status, r=reply: route.fulfill(status=s, **r))
        tab.click("#classify")
        shows(tab, "#verdict", f"such as a proxy (HTTP {status})")
    tab.get_by_label("text", exact=True).fill(CHARGED)
    shows(tab, "#verdict", "HTTP 502")
    poll(tab)
    shows(tab, "#problem", "keeps trying")
    tab.unroute("**/*")
    poll(tab)
    shows(tab, "#verdict", "billing")
    expect(tab.locator("#problem")).to_be_empty()


@pytest.mark.parametrize("language", ["curl", "Python"])
def test_the_copied_request_runs(serve, open_page, columns_model, path, language):
    if language == "curl" and not shutil.which("curl"):
        pytest.skip("needs curl")
    program = ["sh", "-c"] if language == "curl" else [sys.executable, "-c"]
    odd = 'it\'s "$HOME" `null` \\ 好\ncharged twice'
    for call, values, label in [
        (serve(columns_model, token="s3cret"), {"subject": odd, "plan": "gold"}, "gold desk"),
        (serve(path), {"text": odd}, "billing"),
    ]:
        classify(tab := open_page(call), **values)
        tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
        tab.get_by_role("button", name=language).click()
        tab.click("#copy")
        shows(tab, "#copied", "Copied")
        code = tab.evaluate("navigator.clipboard.readText()")
        assert ("SORTAL_TOKEN" in code) == bool(call.token) and "s3cret" not in code
        environment = os.environ | {"SORTAL_TOKEN": "s3cret", "no_proxy": "127.0.0.1"}
        printed = subprocess.check_output([*program, code], env=environment, text=True)
        reply = (json.loads if language == "curl" else ast.literal_eval)(printed)
        assert reply["predictions"][0]["predicted"] == label and "cautions" not in reply


def test_an_open_page_follows_the_model(serve, open_page, path, columns_model):
    tab = open_page(call := serve(path))
    assert classify(tab, text=CHARGED) == "billing"
    path.write_bytes(path.read_bytes()[:100])
    shows(tab, "#problem", "the previous model still answers")  # with no prompting
    shows(tab, "#problem", call("/status").json["problem"])
    columns_model.save(path)
    call.settle()
    poll(tab)
    shows(tab, "#verdict h2", "desk")
    shows(tab, "#swapped", "The model changed")
    shows(tab, "#code", '"plan": null')
    expect(tab.get_by_label("subject")).to_have_value(CHARGED)
    expect(tab.locator("#problem")).to_be_empty()


def test_a_long_paste_makes_a_small_page(serve, open_page, path):
    tab = open_page(serve(path))
    assert classify(tab, text=f"{CHARGED}. " * 5_000) == "billing"
    shows(tab, "#reasons", "The first 3,000 characters are shown")
    assert tab.locator("*").count() < 1_000 and len(tab.inner_text("body")) < 5_000
    assert classify(tab, text=f"{CHARGED}. " * 13_000) == "billing"  # more than /explain takes
    shows(tab, "#reasons", "too long for the service to give its reasons")

"""The page for trying texts, in Chromium."""

import pytest

import sortal

MARKUP = '<img src=x onerror="window.ran=1">'


@pytest.fixture
def open_page(browser):
    """Afterwards, the page must have asked its own service only, and logged nothing."""
    tabs, strangers, messages = [], [], []

    def open_page(call, **options):
        tabs.append(tab := browser.new_page(viewport={"width": 360, "height": 700}, **options))
        tab.on("request", lambda sent: sent.url.startswith(call.url) or strangers.append(sent.url))
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda message: messages.append(message))
        tab.goto(call.url)
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert not strangers and not messages


def test_texts_and_labels_stay_text(serve, open_page):
    texts = ["red apple", "blue sky"] * 3
    tab = open_page(serve(sortal.train(texts, [MARKUP, "sky"] * 3, effort="quick")))
    tab.get_by_label("text").fill(text := f"😀 {MARKUP} apple {'w' * 200}")
    assert tab.locator("h2").text_content() == MARKUP
    assert tab.locator(".marked").text_content() == text
    assert tab.locator("mark.for").all_text_contents() == ["apple"]
    assert tab.locator("img").count() == 0
    assert tab.locator("html").bounding_box()["width"] == 360
    tab.get_by_label("text").fill("zebra")
    tab.get_by_text("Not accepted").wait_for()


def test_several_columns_behind_a_token(serve, open_page, columns_model):
    login = {"username": "", "password": "s3cret"}
    tab = open_page(serve(columns_model, token="s3cret"), http_credentials=login)
    for plan in "gold", "free":
        tab.get_by_label("subject").fill("help with my order")
        tab.get_by_label("plan").fill(plan)
        tab.get_by_role("button").click()
        tab.get_by_role("heading", name=f"{plan} desk").wait_for()

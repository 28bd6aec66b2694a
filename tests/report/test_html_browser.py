"""The pages in a real browser. Skipped unless Playwright is installed and Chromium is on PATH."""

import pytest
from support import SHARED, needs_shared, topical

import sortal
from sortal.api.audit import audit
from sortal.diagnosis.outcomes import Outcomes
from sortal.report import html

MARKUP = '"></title></script><img src=x onerror="window.ran=1"><script>window.ran=1</script>'
ODD_LABELS = ['"><img src=x onerror="window.ran=1">', "$x^2$ {{ 1 }} 退款", "חשבון (1)", "فاتورة"]
DESKTOP, PHONE = 1280, 360


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML as a file. Afterwards, it must have asked for nothing else and logged nothing."""
    path, tabs, requests, messages = tmp_path / "report.html", [], [], []

    def open_page(page, width=DESKTOP, **options):
        html.write_page(path, page)
        tabs.append(tab := browser.new_page(viewport={"width": width, "height": 800}, **options))
        tab.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda message: messages.append(message))
        tab.goto(path.as_uri())
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert set(requests) == {path.as_uri()} and not messages


@pytest.fixture(scope="module")
def example(auto_model):
    return html.training_page(auto_model.fitted, auto_model.run)


@pytest.fixture(scope="module")
def mistakes(auto_model):
    """Text, label and prediction."""
    held, names = Outcomes.out_of_fold(auto_model.fitted, auto_model.run), auto_model.fitted.names
    rows = zip(held.inputs.texts, names(held.truth.values), names(held.predicted), strict=True)
    return [row for row in rows if row[1] != row[2]]


def every_page(*data):
    model = sortal.train(*data, recipe="tfidf:svm")
    yield html.training_page(model.fitted, model.run)
    result = model.evaluate(*data)
    yield html.evaluation_page(result.outcomes, result)
    yield html.audit_page(audit(*data))
    yield html.comparison_page(sortal.compare(*data, recipe="tfidf:svm"))


def assert_inert(tab):
    assert tab.evaluate("window.ran") is None
    assert tab.locator("img, iframe, a:not([href^='#'])").count() == 0
    assert tab.locator("script").count() == 1


def fits(tab):
    return tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_click_on_a_cell_shows_exactly_its_texts(visit, example, mistakes):
    tab, (_, label, predicted) = visit(example), mistakes[0]
    # Where the two names cross on the screen, which tests the drawing too.
    row = tab.locator(".down span", has_text=label)
    row.evaluate("name => name.scrollIntoView({block: 'center'})")
    down, across = (
        row.bounding_box(),
        tab.locator(".across span", has_text=predicted).bounding_box(),
    )
    tab.mouse.click(across["x"] + across["width"] / 2, down["y"] + down["height"] / 2)
    assert tab.inner_text("dialog h3") == f"{label} taken for {predicted}"
    expected = [text for text, *cell in mistakes if cell == [label, predicted]]
    assert sorted(tab.locator("dialog li p").all_inner_texts()) == sorted(expected)
    tab.click("dialog button")
    assert not tab.is_visible("dialog")
    tab.click("rect[data-cell='0-0']")
    assert "of which this page holds 3" in tab.inner_text("dialog")


def test_the_search_looks_at_every_mistake(visit, example, mistakes):
    tab = visit(example)
    showing = tab.locator("#mistakes li:visible > p")
    assert showing.count() == 10 and tab.locator("#mistakes li mark").count() > len(mistakes)
    tab.fill("#mistakes input", "YOU billing")
    expected = [row[0] for row in mistakes if "you" in row[0].lower() and "billing" in str(row)]
    assert expected and sorted(showing.all_inner_texts()) == sorted(expected)
    assert tab.inner_text("#mistakes output") == f"{len(expected)} of {len(mistakes)}"
    tab.fill("#mistakes input", "")
    tab.click("#mistakes .more")
    assert showing.count() == len(mistakes)


def test_without_scripts_every_mistake_shows(visit, example, mistakes):
    tab = visit(example, java_script_enabled=False)
    assert tab.locator("#mistakes li:visible").count() == len(mistakes)


def test_markup_in_texts_and_labels_stays_text(visit):
    texts, codes = topical(120, 4, signal=0.2)
    texts, labels = [f"{MARKUP} {t}" for t in texts], [ODD_LABELS[int(c[1:])] for c in codes]
    tabs = [visit(page, PHONE) for page in every_page(texts, labels)]
    tabs[0].click(".pairs button")
    assert tabs[0].inner_text("dialog li p").startswith(MARKUP)
    assert set(tabs[0].locator(".down bdi").all_inner_texts()) == set(ODD_LABELS)
    for tab in tabs:
        assert_inert(tab)
        assert fits(tab)


def test_right_to_left_labels_keep_their_sides_of_a_sentence(visit):
    texts, codes = topical(80, 2, signal=0.1)
    model = sortal.train(texts, [ODD_LABELS[2 + int(c[1:])] for c in codes], recipe="tfidf:svm")
    tab = visit(html.training_page(model.fitted, model.run))
    label, predicted = tab.locator("#mistakes li").first.locator(".name").all()
    assert label.bounding_box()["x"] < predicted.bounding_box()["x"]
    assert label.evaluate("name => getComputedStyle(name).direction") == "rtl"


@needs_shared
def test_a_file_of_html_and_formulas_runs_nothing(visit):
    for page in every_page(SHARED / "cases/html_and_formulas.csv"):
        assert_inert(visit(page))


def test_the_policy_stops_a_script_or_an_image_that_got_in(browser, example, tmp_path):
    (tmp_path / "dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9"/>')
    extra = '<script>window.ran = 1</script><img src="dot.svg">'
    html.write_page(tmp_path / "page.html", example.replace("<main>", f"<main>{extra}"))
    tab = browser.new_page()
    tab.goto((tmp_path / "page.html").as_uri())
    assert tab.evaluate("[window.ran, document.images[0].naturalWidth]") == [None, 0]
    assert tab.is_visible("nav")  # its own script did run


def test_77_labels_fit_a_desktop_and_do_not_widen_a_phone(visit):
    texts, labels = topical(1_000, 77)
    model = sortal.train(texts, [f"a_rather_long_name_{own}" for own in labels], recipe="tfidf:svm")
    page = html.training_page(model.fitted, model.run, patterns=())
    assert fits(visit(page, PHONE))
    tab = visit(page)
    whole = (
        "names => names.filter(n => n.scrollWidth <= n.clientWidth && n.clientHeight >= 12).length"
    )
    assert tab.locator(".down span").evaluate_all(whole) == 77
    assert tab.locator("#confusion .scroll").evaluate("map => map.scrollWidth <= map.clientWidth")

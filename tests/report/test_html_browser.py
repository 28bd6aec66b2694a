"""The pages in real browsers. A test is skipped if its browser or its driver is missing."""

import base64
import re
import shutil
import subprocess

import pytest
from support import SHARED, needs_shared, topical

import sortal
from sortal.api.audit import audit
from sortal.diagnosis.outcomes import Outcomes
from sortal.report import html
from sortal.report.html.drift import drift_page

MARKUP = '"></title></script><img src=x onerror="window.ran=1"><script>window.ran=1</script>'
ODD_LABELS = ['"><img src=x onerror="window.ran=1">', "$x^2$ {{ 1 }} 退款", "חשבון (1)", "فاتورة"]
DESKTOP, PHONE = 1280, 360
PREFIX = "Customer Service for Europe, the Middle East and Africa, on the second line of support"
MANY_LABELS = ["退款申请", "アカウント設定", "환불요청", *(f"{PREFIX}: L{n}" for n in range(3, 70))]

# Each of these is true of a sound map, in either browser.
MAP_CHECKS = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const box = document.querySelector("#confusion .scroll");
  const topOf = (node, at) => {
    const range = new Range();
    range.setStart(node, at), range.setEnd(node, at + 1);
    return range.getBoundingClientRect().top;
  };
  const names = all(".map thead bdi").map((name) => name.firstChild);
  const wide = names.filter((name) => name.data > "\\u3000");
  box.scrollIntoView(), box.scrollTo(9999, 9999);
  const frame = box.getBoundingClientRect();
  const [across, down] = [".map thead th", ".map tbody th"].map(
    (selector) => all(selector).at(-1).getBoundingClientRect());
  return {
    upright: wide.length === 3 && wide.every((name) => topOf(name, 0) < topOf(name, 1)),
    distinct: names.filter((name) => /: L\\d+$/.test(name.data)).length === names.length - 3,
    unclipped: all(".map th, .map td").every((cell) => cell.scrollWidth <= cell.clientWidth + 1),
    pinned: box.scrollTop > 0 && box.scrollLeft > 0 && frame.height <= innerHeight
      && Math.abs(across.top - frame.top) < 2 && Math.abs(down.left - frame.left) < 2,
  };
}"""
SOUND = dict.fromkeys(["upright", "distinct", "unclipped", "pinned"], True)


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


@pytest.fixture(scope="module")
def many():
    """An evaluation of 70 labels with one count of five digits, and its page."""
    texts, codes = topical(1_000, 70, signal=0.6)
    labels = [MANY_LABELS[int(code[1:])] for code in codes]
    model = sortal.train(texts[:600], labels[:600], effort="quick")
    texts, labels = [*texts[600:], *texts[:1] * 12_345], [*labels[600:], *labels[:1] * 12_345]
    result = model.evaluate(texts + texts[:30], labels + labels[1:31])
    return result, html.evaluation_page(result.outcomes, result, patterns=())


def printed(pdf):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext")
    command = ["pdftotext", "-layout", "-", "-"]
    return subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()


def assert_all_printed(pdf, result):
    text, wrong = printed(pdf), len(result.errors)
    assert wrong > 20 and f"All {wrong}," in text
    assert len(re.findall(r"^\s*Labelled ", text, re.MULTILINE)) == wrong
    table = text.partition("Which labels are hard?")[2].partition("How many can be found")[0]
    assert len(re.findall(r"\d% +\S+ +\d\.\d\d ", table)) == sum(
        own.support > 0 for own in result.per_label
    )
    size = len(result.labels)
    assert re.search(rf"Columns 1 to .*Columns \d+ to {size} of {size}", text, re.DOTALL)
    assert str(result.confusion_matrix.max()) in text and "Show more" not in text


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
    row = tab.locator(".map tbody th", has_text=label)
    row.evaluate("name => name.scrollIntoView({block: 'center'})")
    down, across = (
        row.bounding_box(),
        tab.locator(".map thead th", has_text=predicted).bounding_box(),
    )
    tab.mouse.click(across["x"] + across["width"] / 2, down["y"] + down["height"] / 2)
    assert tab.inner_text("dialog h3") == f"{label} predicted as {predicted}"
    expected = [text for text, *cell in mistakes if cell == [label, predicted]]
    assert sorted(tab.locator("dialog li p").all_inner_texts()) == sorted(expected)
    tab.click("dialog button")
    assert not tab.is_visible("dialog")
    tab.click(".map .s0")
    assert "of which this page holds 3" in tab.inner_text("dialog")


def test_the_search_looks_at_every_mistake(visit, example, mistakes):
    tab = visit(example)
    showing = tab.locator("#mistakes li:visible > p")
    assert showing.count() == 10 and tab.locator("#mistakes li mark").count() > len(mistakes)
    tab.fill("#mistakes input", "YOU billing")
    expected = [row[0] for row in mistakes if "you" in row[0].lower() and "billing" in str(row)]
    assert expected and sorted(showing.all_inner_texts()) == sorted(expected)
    assert tab.inner_text("#mistakes output").endswith(f": {len(expected)} of {len(mistakes)}")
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
    assert set(tabs[0].locator(".map tbody bdi").all_inner_texts()) == set(ODD_LABELS)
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


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_map_can_be_read_and_has_every_count(visit, many, width):
    result, page = many
    tab = visit(page, width)
    assert tab.evaluate(MAP_CHECKS) == SOUND and fits(tab)
    counts = map(int, tab.locator(".map td[class]").all_inner_texts())
    assert sorted(counts) == sorted(filter(None, result.confusion_matrix.flat))


def test_the_keyboard_reaches_every_cell_and_keeps_its_place(visit, example):
    tab, seen = visit(example), set()
    place = "[document.activeElement.parentNode.rowIndex, document.activeElement.cellIndex]"
    tab.locator(".pairs button").last.focus()
    tab.keyboard.press("Tab")
    for _ in range(6):
        for key in [*["ArrowRight"] * 5, "Home", "ArrowDown"]:
            seen.add(tuple(tab.evaluate(place)))
            tab.keyboard.press(key)
    assert seen == {(row, column) for row in range(1, 7) for column in range(1, 7)}
    tab.keyboard.press("End")
    for closing in "Escape", "Enter":
        tab.keyboard.press("Enter")
        assert "predicted correctly" in tab.inner_text("dialog:modal h3")
        tab.keyboard.press(closing)
        assert tab.evaluate(place) == [6, 6]
    tab.keyboard.press("Tab")
    assert tab.locator(".map :focus").count() == 0
    tab.press("#mistakes .more", "Enter")
    assert tab.locator("#mistakes li:nth-child(11):focus").count() == 1


def test_a_phone_hides_no_column(visit, example, auto_model, tickets):
    compared = html.comparison_page(sortal.compare(*tickets, recipe="tfidf:svm"))
    drift = drift_page(auto_model.drift(tickets[0]), (), ())
    tabs = [visit(page, PHONE) for page in (example, compared, drift)]
    for tab in tabs:
        assert fits(tab) and tab.locator("th:visible").count() == tab.locator("th").count()
    assert "Scroll sideways" in tabs[0].inner_text("#labels .hint:visible")
    assert tabs[0].get_attribute("#labels .scroll", "tabindex") == "0"


def test_paper_has_everything_or_says_what_is_left_out(visit, many):
    result, page = many
    tab = visit(page)
    assert_all_printed(tab.pdf(), result)
    tab.fill("#mistakes input", "no such words")
    assert f"“no such words”: 0 of {len(result.errors)}" in printed(tab.pdf())


def test_the_dark_theme_is_for_screens_and_links_are_underlined(visit, example):
    tab = visit(example, color_scheme="dark")

    def style(selector, name):
        return tab.locator(selector).first.evaluate(f"node => getComputedStyle(node).{name}")

    def light(selector, name):
        return sum(map(int, re.findall(r"\d+", style(selector, name))[:3])) > 384

    for part in "body", "header", "nav", "section", ".steps", ".more", "dialog", ".map th":
        assert light(part, "color") and not light(part, "backgroundColor"), part
    for link in ".steps a", "nav a":
        assert style(link, "textDecorationLine") == "underline"
        assert light(link, "color") and style(link, "color") != style("body", "color")
    tab.emulate_media(media="print")
    assert light("section", "backgroundColor") and not light("section", "color")


def test_firefox_shows_the_map_takes_the_keys_and_prints_everything(firefox, many, tmp_path):
    from marionette_driver.keys import Keys

    result, page = many
    html.write_page(tmp_path / "page.html", page)
    firefox.set_window_rect(width=DESKTOP, height=800)
    firefox.navigate((tmp_path / "page.html").as_uri())
    assert firefox.execute_script(f"return ({MAP_CHECKS})()") == SOUND
    firefox.find_element("css selector", ".pairs button:last-child").send_keys("")
    keys = firefox.actions.sequence("key", "keyboard")
    keys.send_keys([Keys.TAB, Keys.DOWN, Keys.RIGHT, Keys.ENTER]).perform()
    assert "predicted correctly" in firefox.find_element("css selector", "dialog:modal h3").text
    firefox.actions.sequence("key", "keyboard").send_keys([Keys.ESCAPE]).perform()
    firefox.find_element("css selector", ".map tr:nth-child(2) td:nth-child(3):focus")
    pdf = firefox._send_message("WebDriver:Print", {}, key="value")
    assert_all_printed(base64.b64decode(pdf), result)

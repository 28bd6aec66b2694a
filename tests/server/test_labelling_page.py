"""The page of `sortal label`, in Chromium."""

import csv
import re
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from support import made_up_words

from sortal.api.labelling.labeller import Labeller
from sortal.api.labelling.live import LiveLabeller
from sortal.errors import SortalError
from sortal.model.card import Estimate
from sortal.training.teaching.coach import Progress

uvicorn = pytest.importorskip("uvicorn")
expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = '<img src=x onerror="window.ran=1">'
FEW = ["shipping", "billing", "account"]
MANY = [*FEW, "404 page", "café", "退款", *(f"topic_{letter}" for letter in "abcdef")]
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
PATIENCE = 120_000  # Kernels may have to compile.
# Presses count as a second apart, unless a test stops this clock.
CLOCK = """window.step = 1000; let now = 0;
    Object.defineProperty(Event.prototype, "timeStamp", { get: () => now += window.step });"""


def saved(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file) if row["text"]]


@pytest.fixture
def label(tickets, tmp_path):
    """Serves the page from a thread of this process."""
    from sortal.server.labelling import create_app
    from sortal.server.running import listen

    def start(names=FEW, texts=tickets[0][:60], **replaced):
        options = {"encoder": "none"} | ({"names": names} if names else {})
        labeller = stack.enter_context(Labeller.open(texts, tmp_path / "labels.csv", options))
        vars(labeller).update({"progress": lambda: Progress(None, (), None)} | replaced)
        live = stack.enter_context(LiveLabeller(labeller))
        listener = stack.enter_context(listen("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        config = uvicorn.Config(create_app(live), log_config=None, lifespan="off", ws="none")
        server = uvicorn.Server(config)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return SimpleNamespace(url=url, live=live, saved=lambda: saved(labeller.output))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def open_tab(browser):
    """Afterwards, no script may have failed, broken the page's policy or asked another server."""
    tabs, faults = [], []

    def open_tab(url, **options):
        tabs.append(tab := browser.new_page(**options))
        tab.set_default_timeout(PATIENCE)
        tab.add_init_script(CLOCK)
        tab.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        tab.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.goto(url)
        return tab

    yield open_tab
    for tab in tabs:
        tab.close()
    assert not faults


def text_in(tab):
    return tab.locator("#text:not(.absent):not(:empty)").text_content()


def press(tab, *keys):
    """Presses keys that end in a change, and returns the text that they were pressed on."""
    text, counts = text_in(tab), tab.locator("#counts").text_content()
    for key in keys:
        tab.keyboard.press(key)
    expect(tab.locator("#counts")).not_to_have_text(counts, timeout=PATIENCE)
    return text


def skip_until(tab, served, random):
    while text_in(tab) and served.live.view().question.random != random:
        press(tab, "ArrowRight")
    return served.live.view().question


def test_the_keyboard_alone_does_everything(label, open_tab):
    tab = open_tab((served := label()).url)
    keyed, searched = press(tab, "2"), press(tab, *"acc", "Enter")
    skipped, undone = press(tab, "ArrowRight"), press(tab, "1")
    press(tab, "ArrowLeft")
    assert press(tab, "ArrowUp", "Enter") == undone
    new = press(tab, *"Lost key", "Enter", "Enter")  # One Enter must not make a label of a slip.
    both, none = press(tab, "+", "1", "3", "2", "3", "Enter"), press(tab, "Enter")
    *single, (text, labels), _ = served.saved()
    assert single == [
        (keyed, "billing"),
        (searched, "account"),
        (skipped, ""),
        (undone, "account"),
        (new, "Lost key"),
    ]
    assert (text, sorted(re.findall(r"\w+", labels))) == (both, ["billing", "shipping"])
    assert served.saved()[-1][0] == none
    assert tab.locator("#counts").text_content() == "6 labelled · 1 skipped"


def test_chosen_rows_have_suggestions_and_random_rows_have_no_trace_of_any(label, open_tab):
    tab = open_tab((served := label(MANY)).url)
    likeliest = skip_until(tab, served, random=False).suggestions
    assert tab.locator(".keyed bdi").all_text_contents() == list(likeliest)
    assert (press(tab, "9"), likeliest[8]) == served.saved()[-1]
    skip_until(tab, served, random=True)
    assert "Drawn at random" in tab.locator("#kind").text_content()
    assert tab.get_by_role("option").all_text_contents() == sorted(MANY)
    assert tab.locator("#labels").locator("kbd, .flag, .active").count() == 0
    for keys, name in (["1", *" 404"], "404 page"), ("CAFE", "café"), ("ic c", "topic_c"):
        assert (press(tab, *keys, "Enter"), name) == served.saved()[-1]
        skip_until(tab, served, random=True)


def test_labels_that_are_digits_are_their_own_keys(label, open_tab):
    tab = open_tab((served := label(["5", "3", "1"])).url)
    assert [(press(tab, "1"), "1")] == served.saved()


def test_a_double_press_or_a_held_key_answers_one_text(label, open_tab):
    tab = open_tab((served := label()).url)
    tab.evaluate("step = 0")
    first = press(tab, "1")
    tab.keyboard.down("1")
    expect(tab.get_by_role("status")).to_have_text("A double press was ignored.")
    tab.evaluate("step = 1000")
    tab.keyboard.down("1")  # The key is still down, so this is a repeat.
    second = press(tab, "2")
    assert served.saved() == [(first, "shipping"), (second, "billing")]


def test_an_input_method_keeps_its_keys(label, open_tab):
    tab = open_tab((served := label(MANY)).url)
    text_in(tab)
    tab.get_by_role("combobox", name="Search").fill("top")
    tab.dispatch_event("#search", "keydown", {"key": "Enter", "isComposing": True})
    tab.get_by_role("combobox", name="Search").fill("退")
    assert [(press(tab, "Enter"), "退款")] == served.saved()


def test_a_tab_that_is_behind_saves_nothing_and_catches_up(label, open_tab):
    tab = open_tab((served := label()).url)
    first = text_in(tab)
    tab.route("**/state", lambda route: None)  # It must not hear of the other tab yet.
    served.live.answer(served.live.view().turn, "account")
    tab.keyboard.press("1")
    expect(tab.get_by_role("alert")).to_contain_text("Nothing was saved")
    tab.unroute("**/state")
    expect(tab.locator("#counts")).to_have_text("1 labelled", timeout=PATIENCE)
    assert served.saved() == [(first, "account")]


def test_a_failed_write_keeps_the_text(label, open_tab):
    def full(question, answer):
        raise SortalError("The disk is full.")

    tab = open_tab((served := label(record=full)).url)
    first = text_in(tab)
    tab.keyboard.press("1")
    expect(tab.get_by_role("alert")).to_have_text("The disk is full.")
    del served.live.labeller.record
    assert [(press(tab, "1"), "shipping")] == served.saved() == [(first, "shipping")]
    expect(tab.get_by_role("alert", include_hidden=True)).to_be_empty()


def test_odd_texts_and_labels_stay_text_on_a_phone_until_the_pool_is_empty(label, open_tab):
    texts = [MARKUP, "أين طلبي؟ لم يصل بعد", "我的包裹在哪里", "w" * 3000 + " long text" * 10_000]
    tab = open_tab((served := label([MARKUP, "x" * 150], texts)).url, **PHONE)
    for done in range(1, 5):
        direction = "rtl" if text_in(tab) == texts[1] else "ltr"
        expect(tab.locator("#text")).to_have_css("direction", direction)
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        expect(option := tab.get_by_role("option", name=MARKUP)).to_be_in_viewport()
        option.tap()
        expect(tab.locator("#counts")).to_have_text(f"{done} labelled")
        assert tab.locator("img").count() == 0
    expect(tab.locator("#text")).to_contain_text("No text is left", timeout=PATIENCE)
    assert sorted(served.saved()) == sorted((text, MARKUP) for text in texts)


def test_a_thousand_labels_are_searched_and_not_listed(label, open_tab):
    names = made_up_words(1000).tolist()
    tab = open_tab((served := label(names)).url)
    text_in(tab)
    assert tab.get_by_role("option").count() <= 9
    assert tab.get_by_text("Type to search all 1,000 labels").is_visible()
    assert [(press(tab, *names[777], "Enter"), names[777])] == served.saved()


def test_the_estimate_and_its_curve(label, open_tab):
    estimate = Estimate("accuracy", 0.842, 0.771, 0.893, "random", 120)
    progress = Progress(estimate, ((150, 0.61), (300, 0.75), (600, 0.842)), True)
    card = open_tab(label(progress=lambda: progress).url).locator("aside section").first
    expect(card).to_contain_text("Estimated accuracy 84% 95% interval: 77% to 90%, from 120 texts")
    expect(card).to_contain_text("more labels will help.")
    curve = "61% after 150 answers, 75% after 300 answers, 84% after 600 answers"
    expect(card.get_by_role("img", name=curve)).to_be_visible()


def test_without_names_it_opens_on_groups(label, open_tab):
    tab = open_tab((served := label(None)).url)
    group = tab.locator("#groups form").first
    group.get_by_role("checkbox").first.uncheck()
    _, *ticked = group.locator("label").all_text_contents()
    group.get_by_placeholder("Name this group").fill(MARKUP)
    tab.keyboard.press("Enter")
    expect(group).to_contain_text(f"{MARKUP} has {len(ticked)} text")
    expect(tab.get_by_placeholder("Name this group").first).to_be_focused()
    assert ticked and served.saved() == [(text, MARKUP) for text in ticked]
    tab.get_by_role("button", name="Start labelling").click()
    assert (press(tab, "1"), MARKUP) == served.saved()[-1]


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("", None, {"Host": "elsewhere.example"}, 403),
        ("label", b'{"name": "spam"}', {"Content-Type": "text/plain"}, 415),  # as a form sends
        ("state", None, {}, 404),
        ("label", b'{"name": " "}', {}, 422),
        ("answer", b'{"turn": 0}', {}, 422),
        ("name", b'{"name": "spam", "rows": [-1]}', {}, 422),
    ],
)
def test_foreign_and_malformed_requests_change_nothing(label, path, body, headers, status):
    served = label()
    with pytest.raises(HTTPError) as refused:
        urlopen(Request(served.url + path, body, {"Content-Type": "application/json"} | headers))
    assert (refused.value.status, list(served.live.view().names)) == (status, FEW)


def test_a_killed_command_loses_nothing_and_the_open_tab_carries_on(tickets, tmp_path, open_tab):
    with (tmp_path / "inbox.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([text] for text in ["text", *tickets[0][:60]])
    (tmp_path / "names.txt").write_text("\n".join(FEW))

    def launch(port):
        command = f"-m sortal label inbox.csv --names names.txt -o labels.csv --port {port}"
        arguments = [sys.executable, *command.split(), "--encoder", "none"]
        process = subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.kill)
        line = next(line for line in process.stdout if "http" in line)
        return process, *re.search(r"(http://127\.0\.0\.1:(\d+)/)", line).groups()

    with ExitStack() as stack:
        process, url, port = launch(0)
        tab = open_tab(url)
        given = [(press(tab, key), FEW[int(key) - 1]) for key in "123"]
        process.kill()
        process.wait()
        assert saved(tmp_path / "labels.csv") == given
        tab.keyboard.press("1")
        expect(tab.get_by_role("alert")).to_contain_text("Run the same command again")
        process, *_ = launch(port)
        expect(tab.get_by_role("alert", include_hidden=True)).to_be_empty(timeout=PATIENCE)
        given.append((press(tab, "2"), "billing"))
        assert saved(tmp_path / "labels.csv") == given and len(dict(given)) == 4
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130

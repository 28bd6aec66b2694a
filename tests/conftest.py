import io
import logging
import os
import shutil
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from support import TICKETS, read_tickets

import sortal
import sortal.cli

os.environ["SORTAL_CACHE"] = "off"  # tests leave nothing in the home folder
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tickets():
    """The example's texts and labels."""
    return read_tickets()


@pytest.fixture(scope="session")
def quick_model():
    return sortal.train(TICKETS, effort="quick")


@pytest.fixture(scope="session")
def auto_model():
    return sortal.train(TICKETS, accept_precision=0.8)


@pytest.fixture(scope="session")
def model_file(auto_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "router.sortal"
    auto_model.save(path)
    return path


@pytest.fixture(scope="module")
def tiny_encoder(tmp_path_factory):
    from pretrained import write_encoder

    write_encoder(path := tmp_path_factory.mktemp("tiny"))
    return path


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    flags = [
        *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
    ]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """A stock Firefox, which Playwright cannot drive. Finding an element waits for it.

    `firefox._send_message("WebDriver:Print", {}, key="value")` gives the page as a PDF, in base64.
    """
    marionette = pytest.importorskip("marionette_driver.marionette")
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox")
    folder = tmp_path_factory.mktemp("firefox")
    driver = marionette.Marionette(
        bin=program,
        port=0,
        headless=True,
        workspace=str(folder),
        gecko_log=str(folder / "gecko.log"),
        # With no names resolved, it reaches only files and 127.0.0.1.
        prefs={"network.dns.disabled": True, "network.proxy.type": 0},
    )
    try:
        driver.start_session()
        driver.timeout.implicit = 60
        yield driver
    finally:
        driver.cleanup()


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("sortal")
    before = logger.handlers, logger.propagate, logger.level

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["sortal", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            sortal.cli.main()
        return Outcome(stopped.value.code or 0, *capsys.readouterr())

    yield run
    logger.handlers, logger.propagate = before[:2]
    logger.setLevel(before[2])

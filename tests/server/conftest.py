import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from typing import NamedTuple

import pytest

import sortal


class Reply(NamedTuple):
    status: int
    text: str
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.text)


class Client:
    def __init__(self, port, token, service=None):
        self.port, self.token, self.service = port, token, service
        self.url = f"http://127.0.0.1:{port}"

    def __call__(self, path, body=None, method=None, **headers):
        """A header given as None is left out."""
        usual = {"content_type": "application/json"}
        usual["authorization"] = self.token and f"Bearer {self.token}"
        sent = {k.replace("_", "-"): v for k, v in (usual | headers).items() if v is not None}
        body = json.dumps(body) if isinstance(body, dict) else body
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, body, sent)
            response = connection.getresponse()
            return Reply(response.status, response.read().decode(), response.headers)

    def predicted(self, text):
        return self("/predict", {"texts": [text]}).json["predictions"][0]["predicted"]

    def metric(self, name, **labels):
        from prometheus_client.parser import text_string_to_metric_families

        families = text_string_to_metric_families(self("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return {(s.name, *sorted(s.labels.items())): s.value for s in samples}.get(
            (f"sortal_{name}", *sorted(labels.items()))
        )

    def settle(self):
        """Returns once the service has looked at its files again."""
        self.service._await_round()


@pytest.fixture
def path(quick_model, tmp_path):
    quick_model.save(tmp_path / "router.sortal")
    return tmp_path / "router.sortal"


@pytest.fixture
def promised(model_file, tmp_path):
    return shutil.copy(model_file, tmp_path / "promised.sortal")


@pytest.fixture(scope="session")
def columns_model():
    """The text is the same for both labels: only `plan` tells them apart."""
    plans = ["free", "gold"] * 20
    data = {
        "subject": [f"help with order {n // 2}" for n in range(40)],
        "body": ["please look at it"] * 40,
        "plan": plans,
        "amount": [float(n % 7) for n in range(40)],
        "queue": [f"{plan} desk" for plan in plans],
    }
    roles = {"text": ["subject", "body"], "extra": ["plan", "amount"], "label": "queue"}
    return sortal.train(data, effort="quick", **roles)


@pytest.fixture(scope="session")
def dated_model():
    """It has a column of each kind, of which `plan` decides."""
    plans = ["Free", "Gold"] * 20
    data = {
        "message": [f"help with order {n}" for n in range(40)],
        "plan": plans,
        "amount": [f"${n % 7}" for n in range(40)],
        "opened": [f"2026-03-{n // 2 + 1:02}" for n in range(40)],
        "queue": [f"{plan.lower()} desk" for plan in plans],
    }
    roles = {"text": "message", "extra": ["plan", "amount", "opened"], "label": "queue"}
    return sortal.train(data, effort="quick", **roles)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Serves a model, or a model's file, from a thread of this process."""
    uvicorn = pytest.importorskip("uvicorn")
    from sortal.api.serving.service import Service
    from sortal.server.access import host_names
    from sortal.server.app import create_app
    from sortal.server.running import listen

    monkeypatch.setattr("sortal.api.serving.service.PATIENCE_SECONDS", 120)  # kernels may compile
    running = []

    def start(model, token=None, **options):
        if isinstance(model, sortal.Model):
            model.save(tmp_path / "served.sortal")
            model = tmp_path / "served.sortal"
        service = stack.enter_context(Service(model, feedback=bool(token)))
        listener = stack.enter_context(listen("127.0.0.1", 0))
        app = create_app(service, token=token, hosts=None if token else host_names([]), **options)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        running.append((server, thread := threading.Thread(target=server.run, args=([listener],))))
        port = listener.getsockname()[1]
        thread.start()
        return Client(port, token, service)

    with ExitStack() as stack:
        yield start
        for server, thread in running:
            server.should_exit = True
            thread.join()


@pytest.fixture
def launch():
    """Runs `sortal serve`. The client's `process` has its log on `stderr`."""
    pytest.importorskip("uvicorn")
    processes = []

    def start(*arguments, token=None):
        command = [sys.executable, "-m", "sortal", "serve", "--port", "0", *map(str, arguments)]
        environment = {k: v for k, v in (os.environ | {"SORTAL_TOKEN": token}).items() if v}
        process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        processes.append(process)
        log = ""
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)/", log)):
            log += (line := process.stderr.readline())
            assert line, log
        client = Client(int(found[1]), token)
        client.process = process
        return client

    yield start
    for process in processes:
        with process:
            process.kill()

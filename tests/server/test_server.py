"""`allennlp serve`, over real connections to a loopback port."""

import http.client
import json
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from browser_helpers import launch_browser
from playwright.sync_api import expect
from tiny import FIXTURES

import rationale_plugins as rp
from rationale_plugins.server import bodies, runner
from rationale_plugins.server.tasks import Task

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

TIMEOUT_SECONDS = 60
ROW = {"claim": "Mars is red.", "text": "Mars is red. It is cold."}
JSON_HEADERS = {"Content-Type": "application/json"}


def connect_client(port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)


def send_request(port, path, body=None, headers=JSON_HEADERS):
    """Return the status and the parsed response. A list or dict `body` is encoded as JSON."""
    with closing(connect_client(port)) as connection:
        body = json.dumps(body) if isinstance(body, list | dict) else body
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.load(response) if is_json else response.read().decode()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_for_queued_rows(port, row_count):
    wait_until(lambda: send_request(port, "/health")[1]["queued_rows"] == row_count)


@contextmanager
def start_server(model):
    with runner.bind_socket("127.0.0.1", 0) as server_socket, ThreadPoolExecutor(1) as executor:
        server = runner.Server(Task(model, "tiny", 8), server_socket, ["nlp.test"], 20_000, 16)
        port, future = server_socket.getsockname()[1], executor.submit(server.serve_requests)
        try:
            yield port
        finally:
            server.request_shutdown()
            future.result(TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def sources(get_nli_path, get_qa_path):
    return {
        "claims": get_nli_path("bert"),
        "responses": "responses",
        "questions": get_qa_path("bert"),
        "archive": FIXTURES / "stored/1/fever_single_s.tar.gz",
    }


def get_overrides(sources, name):
    return {"settings.encoder": sources["claims"]} if name == "responses" else {}


@pytest.fixture(scope="module")
def get_port(sources):
    """Return the port of the server for a key of `sources`, which starts at its first use."""
    ports = {}
    with ExitStack() as stack:

        def start_once(name):
            if name not in ports:
                model = rp.load(sources[name], overrides=get_overrides(sources, name))
                ports[name] = stack.enter_context(start_server(model))
            return ports[name]

        yield start_once


@pytest.fixture
def port(get_port):
    return get_port("archive")


@pytest.fixture
def inference_gate(monkeypatch):
    """An event that inference waits for. `predicted_rows` lists the rows that reached it."""
    gate, predict_rows = threading.Event(), Task.predict_rows
    gate.predicted_rows = []

    def wait_and_predict(task, rows):
        gate.predicted_rows += rows
        assert gate.wait(TIMEOUT_SECONDS)
        return predict_rows(task, rows)

    monkeypatch.setattr(Task, "predict_rows", wait_and_predict)
    return gate


def add_tolerance(value):
    """Batch composition changes the rounding of floats."""
    return json.loads(
        json.dumps(value), parse_float=lambda text: pytest.approx(float(text), 0, 1e-4)
    )


@pytest.mark.parametrize("name", ["claims", "questions", "responses", "archive"])
def test_concurrent_requests_get_the_output_of_predict(allennlp, sources, get_port, name):
    input_lines = (FIXTURES / ("claims" if name == "archive" else name) / "val.jsonl").read_text()
    Path("input.jsonl").write_text("\n".join(input_lines.splitlines()[:4]))
    flags = ["--output-file=expected.jsonl", "-o", json.dumps(get_overrides(sources, name))]
    allennlp("predict", sources[name], "input.jsonl", *flags)
    rows, expected = (
        [json.loads(line) for line in Path(path).read_text().splitlines()]
        for path in ("input.jsonl", "expected.jsonl")
    )
    port = get_port(name)
    assert send_request(port, "/predict_batch", rows) == (200, add_tolerance(expected))
    with ThreadPoolExecutor(len(rows) + 1) as executor:
        invalid, *responses = executor.map(
            lambda row: send_request(port, "/predict", row), [{}, *rows]
        )
    assert invalid[0] == 422
    assert responses == [(200, output) for output in add_tolerance(expected)]

    schema = send_request(port, "/openapi.json")[1]
    operation = schema["paths"]["/predict"]["post"]
    reference = operation["responses"]["200"]["content"]["application/json"]["schema"]["$ref"]
    output_schema = schema["components"]["schemas"][reference.rpartition("/")[2]]
    assert set(output_schema["required"]) <= set(expected[0]) <= set(output_schema["properties"])
    (example,) = operation["requestBody"]["content"]["application/json"]["schema"]["examples"]
    assert send_request(port, "/predict", example)[0] == 200


def test_batch_has_an_error_in_place_of_each_invalid_row(port):
    rows = [ROW | {"topic": "é"}, {"id": "b", "claim": "No text."}, 7, {"\ud83d": 1}, ROW]
    status, outputs = send_request(port, "/predict_batch", rows)
    assert status == 207
    assert [output["id"] for output in outputs] == [1, "b", 3, 4, 5]
    assert [output.get("status") for output in outputs] == [None, 422, 422, 422, None]
    assert outputs[0]["topic"] == "é"
    assert outputs[1]["error"].startswith("the row has no 'document' field")
    assert send_request(port, "/predict_batch", []) == (200, [])


@pytest.mark.parametrize(
    ("path", "body", "expected_status", "cause"),
    [
        ("/predict", "{", 400, "not valid JSON"),
        ("/predict", b'{"text": "\xff"}', 400, "UTF-8"),
        ("/predict", '{"id":' + "[" * 500 + "]" * 500 + "}", 400, "more than 64 levels"),
        ("/predict", [ROW], 422, "to /predict_batch"),
        ("/predict", ROW | {"text": 1}, 422, "'document' must be a string"),
        ("/predict", ROW | {"claim": "\ud83d"}, 422, "unpaired surrogate"),
        ("/predict", ROW | {"text": "a" * 20_000}, 413, "20,000 bytes"),
        ("/predict", (b" " * 10_000,) * 3, 413, "20,000 bytes"),
        ("/predict_batch", ROW, 422, "must be a JSON list"),
        ("/predict_batch", [{}], 422, "every row failed; row 1: the row has no"),
        ("/predict_batch", [ROW] * 17, 413, "17 rows; the limit is 16"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_request_gets_its_cause(port, path, body, expected_status, cause):
    status, response = send_request(port, path, body)
    assert status == expected_status
    assert cause in response["detail"]


def test_host_and_content_type_are_checked(port):
    statuses = {f"localhost:{port}": 200, "[::1]": 200, "nlp.test": 200, "localhost.test": 400}
    for host, expected_status in statuses.items():
        assert send_request(port, "/health", headers={"Host": host})[0] == expected_status
    assert send_request(port, "/predict", ROW, {"Content-Type": "text/plain"})[0] == 415


def test_incomplete_body_times_out(port, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_TIMEOUT_SECONDS", 0.01)
    assert send_request(port, "/predict", "{", JSON_HEADERS | {"Content-Length": "2"})[0] == 408


def test_path_in_a_request_is_not_read(port):
    (path := Path("private.txt").absolute()).write_text("The contents.")
    assert send_request(port, "/predict", ROW | {"text": str(path)})[1]["document"] == str(path)
    eraser_row = {"annotation_id": "a", "query": "Red?", "docids": [str(path)], "evidences": []}
    assert send_request(port, "/predict", eraser_row)[0] == 422


def test_full_queue_gets_503_and_a_disconnection_cancels_rows(sources, inference_gate):
    with start_server(rp.load(sources["archive"])) as port, closing(connect_client(port)) as client:
        client.request("POST", "/predict_batch", json.dumps([ROW] * 16), JSON_HEADERS)
        wait_until(lambda: inference_gate.predicted_rows)
        status, response = send_request(port, "/predict", ROW)
        assert (status, response["detail"][:17]) == (503, "the queue is full")
        client.close()
        wait_for_queued_rows(port, 8)
        inference_gate.set()
        assert send_request(port, "/predict", ROW)[0] == 200
    assert len(inference_gate.predicted_rows) == 9


def test_command_finishes_requests_on_sigterm(allennlp, sources, inference_gate, monkeypatch):
    Path("documents").mkdir()
    Path("documents/mars.md").write_text("Mars is red.")
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    addresses, serve_requests = [], runner.Server.serve_requests

    def record_address(server):
        inference_gate.clear()
        addresses.append(server._socket.getsockname())
        serve_requests(server)

    def is_refused():
        with socket.socket() as client:
            return client.connect_ex(addresses[0]) != 0

    def run_client():
        wait_until(lambda: addresses)
        with closing(connect_client(port := addresses[0][1])) as client:
            try:
                rows = json.dumps([{"assertion": "Mars is red."}] * 3)
                client.request("POST", "/predict_batch", rows, JSON_HEADERS)
                wait_for_queued_rows(port, 3)
            finally:
                os.kill(os.getpid(), signal.SIGTERM)
                wait_until(is_refused)
                inference_gate.set()
            return json.load(client.getresponse())

    monkeypatch.setattr(runner.Server, "serve_requests", record_address)
    inference_gate.set()
    flags = ["--port=0", "--batch-size=1", "--documents=documents", "--column=query=assertion"]
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(run_client)
        allennlp("serve", sources["claims"], *flags)
    assert addresses[0][0] == "127.0.0.1"
    assert [output["sources"][0]["name"] for output in future.result()] == ["mars.md"] * 3


def test_invalid_flag_is_reported_before_the_model_loads(allennlp, port):
    for flag, message in {
        f"--port={port}": "cannot listen on .* in use",
        "--port=65536": "from 0 to 65535",
        "--batch-size=0": "at least 1",
        "--allowed-host=nlp.test:80": "without a scheme or port",
    }.items():
        with pytest.raises(SystemExit, match=message):
            allennlp("serve", "./absent", flag)


def test_page_shows_the_card_or_the_error(get_port):
    with launch_browser() as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://127.0.0.1:{get_port('archive')}/")
        page.get_by_label("Text").fill(text := "<img src=x> is <b>red</b>.")
        page.keyboard.press("Control+Enter")
        expect(page.locator("#error")).to_contain_text("no 'query' field")
        page.get_by_label("Claim").fill("Is it red?")
        page.keyboard.press("Enter")
        expect(page.locator("article mark")).to_have_text(text)
        expect(page.locator("#error")).to_be_hidden()
        page.goto(f"http://127.0.0.1:{get_port('questions')}/")
        page.click("#example")
        expect(page.locator("article")).to_contain_text("April to October")
    assert not errors

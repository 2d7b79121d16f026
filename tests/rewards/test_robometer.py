"""Against a loopback server written to Robometer's documented protocol, not the real one."""

import email
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from subgoal_sac.api import Robometer, UserError


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        assert self.path == "/model_info"
        self.reply({"experiment_config": {"data": {"max_frames": 4}}})

    def do_POST(self):
        assert self.path == "/evaluate_batch_npy"
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        form = email.message_from_bytes(head + self.rfile.read(int(self.headers["Content-Length"])))
        parts = {p.get_param("name", header="content-disposition"): p for p in form.get_payload()}
        if self.server.faults:
            fault = self.server.faults.pop(0)
            return self.rfile.read(1) if fault == "hang" else self.reply({"detail": "no"}, fault)
        progress = []
        while part := parts.get(f"sample_{len(progress)}"):
            trajectory = json.loads(part.get_payload())["trajectory"]
            file = parts[trajectory["frames"]["__numpy_file__"]]
            frames = np.load(io.BytesIO(file.get_payload(decode=True)))
            assert file.get_filename().endswith(".npy")
            assert list(frames.shape) == trajectory["frames_shape"]
            self.server.samples.append((trajectory["task"], frames[:, 0, 0, 0].tolist()))
            progress.append((frames[:, 0, 0, 0] / 5).tolist())
        success = {"success_probs": [[0.1, 0.7]] * len(progress)}
        self.reply({"outputs_progress": {"progress_pred": progress}, "outputs_success": success})

    def reply(self, content, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.samples = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def history(length):
    return np.arange(length, dtype=np.uint8)[:, None, None, None] * np.ones((2, 2, 3), np.uint8)


def test_frames_are_spread_or_padded_and_a_busy_server_is_asked_again(server):
    server.faults = [503]
    progress, success = Robometer(server.url)([history(10), history(2)], ["open", "fermé"])
    assert server.samples == [("open", [0, 3, 6, 9]), ("fermé", [0, 1, 1, 1])]
    assert (progress.tolist(), success.tolist()) == ([1, 0.2], [0.7, 0.7])


@pytest.mark.parametrize(
    ("fault", "tries", "message"),
    [
        (503, 2, "answered 503"),
        (422, 1, "answered 422"),
        (200, 1, "no progress"),
        ("hang", 2, "0.3 s"),
    ],
)
def test_faults_are_named_after_few_tries(server, fault, tries, message):
    server.faults = [fault] * 5
    with pytest.raises(UserError, match=message):
        Robometer(server.url, timeout_s=0.3, retries=1)([history(2)], [""])
    assert len(server.faults) == 5 - tries

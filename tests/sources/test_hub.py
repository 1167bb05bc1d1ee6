"""The real hub client, in a subprocess, against a small stand-in for the hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from safetensors.numpy import save
from support import heavy_tailed

COMMIT = "a" * 40
FILES = {
    "model.safetensors.index.json": b'{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}',
    "1.safetensors": save({"a": heavy_tailed(16, 16)}),
    "2.safetensors": save({"b": heavy_tailed(24, 16)}),
    "consolidated.safetensors": b"never needed",
    "pytorch_model.bin": b"never needed",
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        if "/unknown" in self.path:
            self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in FILES]
            self.reply(200, json.dumps({"id": "x", "sha": COMMIT, "siblings": siblings}).encode())
        elif "/gated" in self.path:
            self.reply(401, b"", {"X-Error-Code": "GatedRepo"})
        else:
            body = FILES[self.path.rpartition("/")[2]]
            self.reply(200, body, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()})

    do_HEAD = do_GET

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(hub, tmp_path):
    def run(source, **settings):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": "cache"}
        command = [sys.executable, "-m", "nnvitals", "analyze", source, "--json"]
        return subprocess.run(
            command, env=environment | settings, cwd=tmp_path, capture_output=True, text=True
        )

    return run


def test_only_the_needed_shards_are_fetched_and_they_serve_offline(run, hub):
    online = json.loads(run("owner/model").stdout)
    assert [layer["name"] for layer in online["layers"]] == ["a", "b"]
    assert not [path for path in hub.paths if "consolidated" in path or ".bin" in path]

    offline = json.loads(run("hf://owner/model", HF_HUB_OFFLINE="1").stdout)
    assert (offline["source"], offline["layers"]) == ("owner/model", online["layers"])
    assert "cached copy" in offline["notes"][-1]


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("owner/unknown", {}, "was not found"),
        ("owner/gated", {}, "is gated. Accept its terms"),
        ("owner/bad--id", {}, "nor a hub id"),
        ("owner/model", {"HF_HUB_OFFLINE": "1"}, "could not be fetched"),
    ],
)
def test_one_message_and_status_2(run, source, settings, message):
    done = run(source, **settings)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr

"""The real hub client, in a subprocess, against a small stand-in for the hub on loopback."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import checkpoints
import pytest
from safetensors.numpy import save
from support import heavy_tailed, svd_spectrum

COMMIT = "a" * 40
FILES = {
    "model.safetensors.index.json": b'{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}',
    "1.safetensors": save({"a": heavy_tailed(16, 16)}),
    "2.safetensors": save({"b": heavy_tailed(24, 16), "unwanted.bias": heavy_tailed(500_000)}),
    "consolidated.safetensors": b"never needed",
    "pytorch_model.bin": b"never needed",
    "vae/model.safetensors": save({"c": heavy_tailed(16, 16)}),
}
REVISIONS = {"main": COMMIT, "v1": "b" * 40}
OLD_FILES = {"vae/model.safetensors": save({"old": heavy_tailed(16, 16)})}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        address = re.search(r"/(?:resolve|revision)/(\w+)/?([^?]*)", self.path)
        revision, name = address.groups() if address else ("main", "")
        commit = REVISIONS.get(revision, revision)
        files = self.server.files if commit == COMMIT else OLD_FILES
        if "/unknown" in self.path:
            self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        elif commit not in REVISIONS.values():
            self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            self.reply(200, json.dumps({"id": "x", "sha": commit, "siblings": siblings}).encode())
        elif "/gated" in self.path:
            self.reply(401, b"", {"X-Error-Code": "GatedRepo"})
        elif "Range" in self.headers and "/no-ranges" not in self.path:
            self.send_range(files[name], *map(int, re.findall(r"\d+", self.headers["Range"])))
        else:
            body = files[name]
            self.reply(200, body, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()})

    def send_range(self, whole, first, last):
        body, first_try = whole[first : last + 1], (self.path, first, last) not in self.server.asked
        self.server.asked.append((self.path, first, last))
        if "/flaky" in self.path and first_try and len(body) == 16 * 16 * 4:
            return self.reply(503, b"")
        if "/flaky" in self.path and first_try and len(body) == 24 * 16 * 4:
            body = body[:-4]
        return self.reply(206, body, {"Content-Range": f"bytes {first}-{last}/{len(whole)}"})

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
        server.paths, server.asked, server.files = [], [], FILES
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(hub, tmp_path):
    def run(source, *options, **settings):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": "cache"}
        command = [sys.executable, "-m", "nnvitals", "analyze", source, "--json", *options]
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


def layers(done):
    assert done.returncode == 0, done.stderr
    return {layer["name"]: layer["eigenvalues"] for layer in json.loads(done.stdout)["layers"]}


def test_a_revision_and_a_subfolder(run, hub):
    assert list(layers(run("owner/model", "--subfolder", "vae"))) == ["c"]
    assert list(layers(run("owner/model", "--subfolder", "vae", "--revision", "v1"))) == ["old"]
    assert list(layers(run("hf://owner/model@v1/vae/model.safetensors"))) == ["old"]
    assert all("/vae/" in path for path in hub.paths if "/resolve/" in path)


@pytest.mark.parametrize("source", ["owner/model", "owner/flaky"])
def test_streaming_pins_the_commit_retries_and_stores_nothing(run, hub, tmp_path, source):
    found = layers(run(source, "--stream"))
    for name, rows in ("a", 16), ("b", 24):
        assert found[name] == pytest.approx(svd_spectrum(heavy_tailed(rows, 16)))
    assert all(COMMIT in path for path in hub.paths if "/resolve/" in path)
    assert sum(last - first for _, first, last in hub.asked) < 20_000
    assert not list(tmp_path.rglob("models--*"))


@pytest.mark.parametrize("name", ["torch_zip.bin", "gguf.gguf", "onnx.onnx", "keras.keras"])
def test_other_containers_stream_too(run, hub, tmp_path, name):
    path = checkpoints.written(getattr(checkpoints, name.partition(".")[0]), tmp_path)
    hub.files = {name: path.read_bytes()}
    assert layers(run("owner/model", "--stream")) == layers(run(str(path)))


def test_a_server_that_ignores_ranges_is_not_believed(run):
    done = run("owner/no-ranges", "--stream")
    assert (done.returncode, "did not send the byte range" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("owner/unknown", {}, "was not found"),
        ("owner/gated", {}, "is gated. Accept its terms"),
        ("owner/model@v9", {}, "no such revision"),
        ("hf://owner/model/unet", {}, "has no 'unet'"),
        ("owner/bad--id", {}, "nor a hub id"),
        ("owner/model", {"HF_HUB_OFFLINE": "1"}, "could not be fetched"),
    ],
)
def test_one_message_and_status_2(run, source, settings, message):
    done = run(source, **settings)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr

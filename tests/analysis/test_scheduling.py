"""Limits on memory and cores, executors, and a Dask cluster."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support import heavy_tailed

import nnvitals as nv
from nnvitals.analysis.run import run_jobs
from nnvitals.analysis.scheduling import machine, remote
from nnvitals.cli import main
from nnvitals.cores import in_order
from nnvitals.report.json_format import to_json


@dataclass
class Job:
    M: int
    name = "job"
    N = rf = 1


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    shapes = [(1100, 512), *[(400, 300)] * 30]
    layers = [heavy_tailed(*shape, seed=i).astype(np.float32) for i, shape in enumerate(shapes)]
    save_file({f"h.{i}.weight": layer for i, layer in enumerate(layers)}, path)
    return SimpleNamespace(path=str(path), expected=to_json(nv.analyze(path, workers=1)))


@settings(max_examples=25)
@given(sizes=st.lists(st.integers(1, 100), max_size=12), workers=st.integers(1, 5))
def test_running_jobs_stay_within_the_budget_and_the_workers(sizes, workers):
    running, seen, lock = [], [], threading.Lock()

    def measure(job):
        with lock:
            running.append(job.M)
            seen.append(list(running))
        time.sleep(0.001)
        with lock:
            running.remove(job.M)
        return job.M

    jobs = list(map(Job, sizes))
    assert run_jobs(measure, jobs, workers, need=lambda job: job.M, max_memory=100) == tuple(sizes)
    assert all(sum(together) <= 100 and len(together) <= workers for together in seen)


def test_idle_workers_help_with_the_last_job():
    three_at_once = threading.Barrier(3, timeout=20)

    def piece(number):
        three_at_once.wait()
        return number

    def measure(job):
        return list(in_order(piece, range(6)))

    assert run_jobs(measure, [Job(1)], 3, need=lambda job: 1) == ([0, 1, 2, 3, 4, 5],)


def test_a_layer_that_cannot_fit_is_reported_before_any_work(checkpoint, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("nnvitals.sources.matrix.Matrix.blocks", pytest.fail)
        done = CliRunner().invoke(main, ["analyze", checkpoint.path, "--max-memory", "10MB"])
    assert (done.exit_code, done.stdout) == (2, "")
    assert "not enough memory for h.0:" in done.stderr
    assert len(nv.analyze(checkpoint.path, max_memory="10MB", exclude="h.0").layers) == 30
    assert to_json(nv.analyze(checkpoint.path, max_memory="30MB")) == checkpoint.expected


@pytest.mark.parametrize(
    ("text", "size"), [("4GB", 4e9), ("1.5 GiB", 3 * 2**29), ("500m", 5e8), ("2e9", 2e9), (7, 7)]
)
def test_sizes(text, size):
    assert machine.parse_size(text) == size


@given(st.one_of(st.text("0123456789.e-kMGiB ", max_size=8), st.floats(), st.booleans()))
def test_a_size_is_positive_or_refused(text):
    try:
        size = machine.parse_size(text)
    except nv.InputError:
        return
    assert size >= 1


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/box\n",
            "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n",
            "sys/fs/cgroup/pod/box/memory.max": "max\n",
            "sys/fs/cgroup/pod/cpu.max": "250000 100000\n",
            "sys/fs/cgroup/pod/memory.max": "300000000\n",
        },
        {
            "proc/self/cgroup": "5:memory:/docker/id\n4:cpu,cpuacct:/docker/id\n3:pids:/\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "300000\n",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "300000000\n",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_limits_are_read(files, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.default_workers() == 16
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.default_workers(), machine.memory_limit()) == (3, 300_000_000)
    with pytest.raises(nv.InputError, match="the limit is 300 MB"):
        nv.analyze(np.broadcast_to(np.float32(1), (4096, 4096)))


def test_threads_and_processes_give_the_same_result(checkpoint):
    spawning = multiprocessing.get_context("spawn")
    for executor in ThreadPoolExecutor(3), ProcessPoolExecutor(1, spawning):
        with executor:
            assert to_json(nv.analyze(checkpoint.path, executor=executor)) == checkpoint.expected
        with pytest.raises(nv.StorageError, match="no more work"):
            nv.analyze(checkpoint.path, executor=executor)
    with pytest.raises(nv.InputTypeError, match="get_executor"):
        nv.analyze(checkpoint.path, executor="tcp://127.0.0.1:8786")


def test_a_worker_must_have_the_file_and_the_same_code(tmp_path, monkeypatch):
    save_file({"w": heavy_tailed(32, 32)}, path := tmp_path / "w.safetensors")

    class Elsewhere(ThreadPoolExecutor):
        def submit(self, task):
            differ()
            return super().submit(task)

    def other_code():
        monkeypatch.setattr(remote, "code_digest", lambda: "other")

    for differ, message in (other_code, "another version"), (path.unlink, "same path"):  # noqa: B007
        with Elsewhere() as executor, pytest.raises(nv.Error, match=message):
            nv.analyze(path, executor=executor)


def test_a_dask_cluster_gives_the_same_result_even_if_a_worker_is_killed(checkpoint):
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(2, 1, **loopback) as cluster, Client(cluster) as client:
        command = ["analyze", checkpoint.path, "--json", "--cluster", cluster.scheduler_address]
        assert CliRunner().invoke(main, command).stdout == checkpoint.expected

        victim = min(client.run(os.getpid).values())
        executor = client.get_executor(pure=False)
        submit, futures, unfinished = executor.submit, [], []

        def kill(_):
            unfinished.extend(future for future in futures if not future.done())
            os.kill(victim, signal.SIGKILL)

        def watched(task):
            futures.append(submit(task))
            if len(futures) == 10:
                futures[-1].add_done_callback(kill)
            return futures[-1]

        executor.submit = watched
        assert to_json(nv.analyze(checkpoint.path, executor=executor)) == checkpoint.expected
        assert unfinished


def test_a_cluster_that_is_not_there(checkpoint):
    done = CliRunner().invoke(main, ["analyze", checkpoint.path, "--cluster", "nonsense://x"])
    assert (done.exit_code, "cannot reach" in done.stderr) == (2, True)

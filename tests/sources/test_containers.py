"""The same network through every container, whole and damaged."""

import math
import shutil
import subprocess
import sys

import checkpoints
import jax
import pytest
from checkpoints import TENSORS, WEIGHTS, WRITERS, Network, written
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_spectra, tensors_in, weights_of

import nnvitals as nv


@pytest.fixture(scope="module", params=WRITERS, ids=lambda writer: writer.__name__)
def path(request, tmp_path_factory):
    return written(request.param, tmp_path_factory.mktemp("container"))


def check(result):
    assert_spectra(result, WEIGHTS.values())
    assert sorted(layer.role for layer in result.layers) == ["conv", "dense", "embedding", "head"]
    assert len(tensors_in(result)) == len(TENSORS)
    assert result.summary.parameters == sum(value.size for value in TENSORS.values())
    assert result.summary.parameters_covered == sum(value.size for value in WEIGHTS.values())


def test_the_same_spectra_and_every_tensor_accounted_for(path):
    check(nv.analyze(path))


def test_records_can_be_sent_to_another_process(path):
    sizes = sorted(math.prod(value.shape) for value in weights_of(path).values())
    assert sizes == sorted(value.size for value in WEIGHTS.values())


def test_live_models():
    params = checkpoints.flax_params()
    on_device = jax.tree.map(jax.numpy.asarray, params)
    for model in Network(), checkpoints.keras_model(), params, on_device:
        check(nv.analyze(model))


@settings(max_examples=25)
@given(data=st.data())
def test_damage_ends_in_a_result_or_our_error(path, data):
    files = [path] if path.is_file() else sorted(f for f in path.rglob("*") if f.is_file())
    file = data.draw(st.sampled_from(files))
    whole = file.read_bytes()
    damaged, rng = bytearray(whole), data.draw(st.randoms(use_true_random=True))
    if data.draw(st.booleans()):
        del damaged[rng.randrange(len(whole)) :]
    else:
        for _ in range(rng.choice([1, 1, 4])):
            # Headers and directories lie at either end.
            near = rng.randrange(min(len(whole), rng.choice([100, 1000, len(whole)])))
            damaged[rng.choice([near, ~near])] = rng.choice([0, 255, rng.randrange(256)])
    file.write_bytes(damaged)
    try:
        result = nv.analyze(path, workers=1)
    except nv.Error as error:
        assert path.name in str(error)  # noqa: PT017
    else:
        assert result.layers or result.skipped
    finally:
        file.write_bytes(whole)


def test_no_framework_is_needed_and_a_missing_extra_names_its_command(tmp_path):
    extras = {"keras": "keras", "flax_msgpack": "flax", "orbax": "orbax"}
    plain = ["torch_zip", "torch_legacy", "torch_module", "torch_distributed", "onnx", "gguf"]
    for name in [*plain, *extras]:
        shutil.move(written(getattr(checkpoints, name), tmp_path), tmp_path / name)
    script = """
import sys
blocked = "torch jax keras flax onnx gguf h5py msgpack tensorstore ml_dtypes checkpoints"
sys.modules.update(dict.fromkeys(blocked.split()))
import nnvitals as nv
for path in sys.argv[1:]:
    try:
        print(len(nv.analyze(path).layers))
    except ImportError as error:
        print(isinstance(error, nv.Error), error)
"""
    command = [sys.executable, "-c", script, *plain, *extras]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert lines[: len(plain)] == ["4"] * len(plain)
    for line, extra in zip(lines[len(plain) :], extras.values(), strict=True):
        assert line.startswith("True")
        assert f'pip install ".[{extra}]"' in line

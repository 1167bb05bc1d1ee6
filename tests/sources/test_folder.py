import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import heavy_tailed, names, tensors_in, write_shards

import nnvitals as nv

WEIGHTS = {f"h.{i}.weight": heavy_tailed(24, 16, seed=i) for i in range(12)}
INDEX = "model.safetensors.index.json"


def split(count, stem="model"):
    return {
        f"{stem}-{i + 1:05}-of-{count:05}.safetensors": dict(list(WEIGHTS.items())[i::count])
        for i in range(count)
    }


@pytest.mark.parametrize("index", [INDEX, "model.safetensors.index.fp16.json", None])
def test_shards_give_the_same_layers_in_numeric_order(tmp_path, index):
    write_shards(tmp_path, split(3), index)
    (tmp_path / "._model-00001-of-00003.safetensors").write_bytes(b"macOS resource fork")
    result = nv.analyze(tmp_path)
    assert names(result.layers) == [f"h.{i}" for i in range(12)]
    assert result.layers == nv.analyze(WEIGHTS).layers


def test_the_index_decides_between_two_shardings(tmp_path):
    write_shards(tmp_path, split(2), index=None)
    write_shards(tmp_path, split(3))
    result = nv.analyze(tmp_path)
    assert len(result.layers) == 12
    assert "Not read: model-00001-of-00002.safetensors" in result.notes[0]
    assert nv.analyze(tmp_path / INDEX).layers == result.layers


def test_two_shardings_without_an_index_are_ambiguous(tmp_path):
    write_shards(tmp_path, split(2) | split(3), index=None)
    with pytest.raises(nv.InputError, match="several checkpoints"):
        nv.analyze(tmp_path)


def test_the_main_file_is_preferred_to_its_variants(tmp_path):
    files = {"model.safetensors": WEIGHTS, "model.fp16.safetensors": WEIGHTS}
    write_shards(tmp_path, files, index=None)
    assert nv.analyze(tmp_path).notes == ("Not read: model.fp16.safetensors.",)


@pytest.mark.parametrize("index", [INDEX, None])
def test_a_missing_shard_is_named(tmp_path, index):
    write_shards(tmp_path, split(3), index)
    (tmp_path / "model-00002-of-00003.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"missing a shard.*model-00002-of-00003"):
        nv.analyze(tmp_path)


def test_an_index_saved_with_a_byte_order_mark(tmp_path):
    write_shards(tmp_path, split(2))
    (tmp_path / INDEX).write_text((tmp_path / INDEX).read_text(), encoding="utf-8-sig")
    assert len(nv.analyze(tmp_path).layers) == 12


@pytest.mark.parametrize(
    ("weight_map", "message"),
    [
        ({"other": "model-00001-of-00001.safetensors"}, "'other' in .* does not hold it"),
        ({"a": "../model.safetensors"}, "outside its folder"),
        ({"a": "/model.safetensors"}, "outside its folder"),
        ({"a": "C:\\model.safetensors"}, "outside its folder"),
        ({"a": 3}, "damaged"),
        ({}, "damaged"),
    ],
)
def test_a_bad_index_is_named(tmp_path, weight_map, message):
    write_shards(tmp_path, split(1))
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    with pytest.raises(nv.InputError, match=message):
        nv.analyze(tmp_path)


@given(
    weight_map=st.recursive(
        st.none() | st.integers() | st.text(max_size=4),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=2), inner),
        max_leaves=5,
    )
)
def test_an_index_with_no_shards_beside_it_always_raises_our_error(tmp_path_factory, weight_map):
    folder = tmp_path_factory.mktemp("index")
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    for source in folder, folder / INDEX:
        with pytest.raises(nv.Error):
            nv.analyze(source)


def test_a_folder_without_weights(tmp_path):
    with pytest.raises(nv.NotFoundError, match="holds no checkpoint"):
        nv.analyze(tmp_path)
    (tmp_path / "unet").mkdir()
    write_shards(tmp_path / "unet", split(1))
    assert nv.analyze(tmp_path).notes == ("Read from the subfolder unet/.",)
    shutil.copytree(tmp_path / "unet", tmp_path / "vae")
    with pytest.raises(nv.NotFoundError, match="only in subfolders: unet/, vae/"):
        nv.analyze(tmp_path)


@pytest.mark.parametrize("source", ["gone.safetensors", "runs/gone", "./gone", "a/b/c", "~/gone"])
def test_a_missing_path_is_not_taken_for_a_hub_id(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    with pytest.raises(nv.NotFoundError, match=r"cannot read \S*(gone|c)\S*: no such file"):
        nv.analyze(source)


def test_one_shard_alone_gets_a_note(tmp_path):
    shard = "model-00001-of-00002.safetensors"
    write_shards(tmp_path, {shard: {"a.weight": heavy_tailed(16, 16)}}, index=None)
    assert "one shard of several" in nv.analyze(tmp_path / shard).notes[0]


def test_a_diffusers_pipeline_gives_each_component_once(tmp_path):
    import diffusers

    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    unet = diffusers.UNet2DModel(block_out_channels=[8], norm_num_groups=4, **blocks)
    pipeline = diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler())
    pipeline.save_pretrained(tmp_path, max_shard_size="20KB")
    pipeline.save_pretrained(tmp_path, variant="fp16")
    result = nv.analyze(tmp_path)
    assert tensors_in(result) == {f"unet.{name}" for name in unet.state_dict()}
    alone = nv.analyze(tmp_path, subfolder="unet").layers
    assert alone == nv.analyze(unet).layers
    assert names(result.layers) == [f"unet.{name}" for name in names(alone)]


def test_what_a_trainer_leaves_beside_the_weights_is_not_read(tmp_path):
    import torch

    torch.save({k: torch.tensor(v) for k, v in WEIGHTS.items()}, tmp_path / "pytorch_model.bin")
    for name in "optimizer.pt", "training_args.bin", "rng_state_0.pth", "scheduler.pt":
        (tmp_path / name).write_bytes(b"never needed")
    assert nv.analyze(tmp_path).layers == nv.analyze(WEIGHTS).layers

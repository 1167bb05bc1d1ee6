"""Which layers pair, across prefixes, shards and formats."""

import gguf
import numpy as np
import peft
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import heavy_tailed, names, write_shards

import nnvitals as nv
from nnvitals.analysis.comparison.names import match_names

BLOCKS = [f"layers.{i}.{part}" for i in range(3) for part in ("attn.dense", "mlp.fc")]


def model(layer_names, prefix=""):
    return {f"{prefix}{n}.weight": heavy_tailed(24, 24, seed=i) for i, n in enumerate(layer_names)}


def matched(before, after):
    return match_names(*(dict.fromkeys(side, (8, 8)) for side in (before, after))).before_of


def assert_same(result, count):
    assert [layer.changed for layer in result.layers] == [False] * count
    assert not result.unpaired + result.reshaped


PREFIXES = st.sampled_from(
    ["", "model.", "bert.", "wav2vec2.", "0.auto_model.", "model.language_model.", "a.b.c."]
)


@given(old=PREFIXES, new=PREFIXES, order=st.permutations(BLOCKS))
def test_any_prefix_pairs_with_any_other(old, new, order):
    found = matched([old + n for n in BLOCKS] + ["lm_head"], [new + n for n in order] + ["lm_head"])
    assert found == {new + name: old + name for name in BLOCKS} | {"lm_head": "lm_head"}


@given(sides=st.lists(st.sets(st.text("ab01._/", max_size=6), max_size=6), min_size=2, max_size=2))
def test_no_name_is_paired_twice_or_with_a_stranger(sides):
    found = matched(*sides)
    assert len(set(found.values())) == len(found)
    assert matched(sides[0], sides[0]) == {name: name for name in sides[0]}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["layers.0.fc"], ["layers.1.fc"]),
        (["layer1.0.conv", "layer1.1.conv"], ["layer2.0.conv", "layer2.1.conv"]),
        (["0.fc"], ["1.fc"]),
        (["first"], ["second"]),
        ([*BLOCKS, "pooler.dense"], [*BLOCKS, "classifier.dense"]),
    ],
)
def test_position_and_likeness_pair_nothing(before, after):
    assert matched(before, after) == {name: name for name in before if name in after}


def test_two_fitting_prefixes_are_left_to_the_user():
    after = model(BLOCKS, "student.") | {k: 2 * v for k, v in model(BLOCKS, "teacher.").items()}
    result = nv.compare(model(BLOCKS), after)
    assert (len(result.layers), len(result.unpaired)) == (0, 18)
    assert "several ways" in result.notes[0]
    chosen = nv.compare(model(BLOCKS), after, rename={"layers": "teacher.layers"})
    assert [layer.distance for layer in chosen.layers] == pytest.approx([1] * 6)


def test_shards_containers_and_wrappers(tmp_path):
    tensors = list(model(BLOCKS, "model.").items())
    write_shards(tmp_path, {f"{i}.safetensors": dict(tensors[i::2]) for i in range(2)})
    state = {f"_orig_mod.{k}": torch.tensor(v) for k, v in model(["extra", *BLOCKS][1:]).items()}
    torch.save({"state_dict": state, "epoch": 3}, tmp_path / "last.ckpt")
    assert_same(nv.compare(tmp_path / "model.safetensors.index.json", tmp_path / "last.ckpt"), 6)


def test_a_filter_may_use_either_name():
    for pattern in "layers.0.*", "bert.layers.0.*":
        result = nv.compare(model(BLOCKS), model(BLOCKS, "bert."), include=pattern)
        assert_same(result, 2)
        assert len(result.skipped) == 4


def test_a_tied_weight_pairs_under_either_name_and_with_both_once_untied():
    w = heavy_tailed(30, 20)
    tied = {"embed.weight": w, "lm_head.weight": w}
    assert_same(nv.compare(tied, tied), 1)
    assert_same(nv.compare(tied, {"lm_head.weight": w}), 1)
    untied = nv.compare(tied, {"embed.weight": w, "lm_head.weight": 2 * w})
    assert [layer.distance for layer in untied.layers] == pytest.approx([0, 1])


def test_a_partner_that_cannot_be_read_is_named():
    [layer] = nv.compare({"fc": np.eye(9)}, {"fc": np.eye(9, dtype=np.int8)}).unpaired
    assert layer.reason.startswith("skipped after:")


def test_flax_kernels_are_turned_to_match_torch():
    square, wide, conv = heavy_tailed(80, 80), heavy_tailed(30, 50), heavy_tailed(16, 8, 3, 3)
    ours = {"layers.0.q.weight": square, "layers.0.fc.weight": wide, "conv.weight": conv}
    block = {"q": {"kernel": square.T}, "fc": {"kernel": wide.T}}
    theirs = {"params": {"layers_0": block, "conv": {"kernel": conv.transpose(2, 3, 1, 0)}}}
    for pair in (ours, theirs), (theirs, ours):
        assert_same(nv.compare(*pair), 3)
        assert nv.analyze(pair[0], base=pair[1]).summary.verdicts["unchanged"] == 3


def test_a_transposition_within_one_format_is_a_change():
    square, wide = heavy_tailed(30, 30), heavy_tailed(30, 50)
    result = nv.compare({"a": square, "b": wide}, {"a": square.T, "b": wide.T})
    assert result.layers[0].distance > 1
    assert names(result.reshaped) == ["b"]


@pytest.mark.parametrize("interleaved", [True, False])
def test_a_gguf_quantisation_pairs_with_its_original(tmp_path, interleaved):
    layers = {
        "model.embed_tokens": ("token_embd", 100),
        "model.layers.0.self_attn.q_proj": ("blk.0.attn_q", 128),
        "model.layers.0.self_attn.k_proj": ("blk.0.attn_k", 64),
        "model.layers.0.self_attn.o_proj": ("blk.0.attn_output", 128),
        "model.layers.11.mlp.up_proj": ("blk.11.ffn_up", 96),
    }
    writer, original, errors = gguf.GGUFWriter(tmp_path / "q.gguf", "llama"), {}, {}
    kind = gguf.GGMLQuantizationType.Q4_0
    for seed, (name, (short, rows)) in enumerate(layers.items()):
        w = original[f"{name}.weight"] = heavy_tailed(rows, 128, seed=seed)
        if interleaved and short.endswith(("_q", "_k")):  # heads of 32: 0, 16, 1, 17, ...
            w = w[
                [
                    head + i + half
                    for head in range(0, rows, 32)
                    for i in range(16)
                    for half in (0, 16)
                ]
            ]
        codes = gguf.quantize(w, kind)
        writer.add_tensor(f"{short}.weight", codes, raw_dtype=kind)
        errors[name] = errors[short] = np.linalg.norm(gguf.dequantize(codes, kind) - w)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for pair in (original, tmp_path / "q.gguf"), (tmp_path / "q.gguf", original):
        result = nv.compare(*pair)
        assert len(result.layers) == 5
        for layer in result.layers:
            assert layer.update_size == pytest.approx(errors[layer.name], rel=1e-5)


def test_an_adapter_is_merged_into_the_model_before(tmp_path):
    torch.manual_seed(0)
    net = torch.nn.ModuleDict({"q": torch.nn.Linear(40, 40), "v": torch.nn.Linear(40, 40)})
    torch.save(net.state_dict(), tmp_path / "base.pt")
    config = peft.LoraConfig(r=3, target_modules=["q"], init_lora_weights=False)
    tuned = peft.get_peft_model(net, config)
    tuned.save_pretrained(tmp_path / "adapter")
    expected = (net.q.get_delta_weight("default").norm() / net.q.weight.norm()).item()
    for after in tmp_path / "adapter", tuned:
        q, v = nv.compare(tmp_path / "base.pt", after).layers
        assert (q.distance, v.changed) == (pytest.approx(expected), False)
        assert q.update_rank < 3.01
    adapters = tmp_path / "adapter", tmp_path / "adapter"
    assert_same(nv.compare(*adapters, base=tmp_path / "base.pt"), 2)
    with pytest.raises(nv.InputError, match="is an adapter"):
        nv.compare(*adapters)


def test_renames_apply_at_once_so_blocks_can_be_renumbered():
    before = {f"h.{block}.fc": np.eye(9) * block for block in (1, 2, 10)}
    after = {f"net.h.{block}.fc": np.eye(9) * was for block, was in {0: 1, 1: 2, 2: 10}.items()}
    rename = {"h.2": "h.1", "h.1": "h.0", "h.10": "h.2", "": "net."}
    result = nv.compare(before, after, rename=rename)
    assert [layer.changed for layer in result.layers] == [False] * 3


def test_an_unreadable_layer_is_listed_whichever_model_has_it():
    plain = {"fc": np.eye(9)}
    more = {**plain, "packed": np.ones((9, 9), np.int8)}
    for before, after in (plain, more), (more, plain), (more, more):
        assert [one.name for one in nv.compare(before, after).skipped] == ["packed"]

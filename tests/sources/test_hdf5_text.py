import contextlib

import checkpoints
import h5py
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import names

import nnvitals as nv
from nnvitals.sources.containers.hdf5_text import TextAttributes
from nnvitals.sources.storage.files import local_file

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=20)


@given(values=st.dictionaries(TEXT, st.tuples(TEXT, st.booleans(), st.sampled_from([0, 1, 300]))))
def test_reads_what_h5py_wrote(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("text") / "a.h5"
    with h5py.File(path, "w") as root:
        group = root.create_group("group")
        for name, (text, fixed, times) in values.items():
            group.attrs[name] = np.bytes_(text.encode() * times) if fixed else text * times
        address = h5py.h5o.get_info(group.id).addr
    attributes = TextAttributes(local_file(path))
    for name, (text, _, times) in values.items():
        assert attributes.get(address, name.encode()) == text * times
    assert attributes.get(address, b"x" * 99) == ""


def test_damage_to_a_layers_name_ends_in_a_result_or_our_error(tmp_path):
    path = checkpoints.written(checkpoints.keras_weights, tmp_path)
    assert names(nv.analyze(path).layers) == names(nv.analyze(checkpoints.keras_model()).layers)
    whole = path.read_bytes()
    attribute, heap = whole.index(b"name\0"), whole.index(b"GCOL")
    for position in [*range(attribute + 8, attribute + 56), *range(heap + 8, heap + 32)]:
        path.write_bytes(whole[:position] + b"\x7f" + whole[position + 1 :])
        with contextlib.suppress(nv.InputError):
            assert len(nv.analyze(path, workers=1).layers) == 4

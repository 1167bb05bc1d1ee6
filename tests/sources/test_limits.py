"""benchmarks/refusals.py measures the time and memory that these refusals take."""

import pytest
from oversized import FILES

import nnvitals as nv


@pytest.mark.parametrize("case", FILES)
def test_a_file_past_a_limit_is_refused(tmp_path, case):
    content, message = FILES[case]
    (tmp_path / "model").write_bytes(content())
    with pytest.raises(nv.InputError, match=message):
        nv.analyze(tmp_path / "model")

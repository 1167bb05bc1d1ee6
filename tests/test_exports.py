import ast
from pathlib import Path

import pytest

import nnvitals as nv


def test_type_checkers_and_programs_see_the_same_names():
    tree = ast.parse(Path(nv.__file__).read_text())
    typed = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname}
    assert typed == set(nv.__all__) == set(dir(nv))
    assert all(getattr(nv, name) for name in nv.__all__)
    with pytest.raises(AttributeError, match="no attribute 'analyse'"):
        _ = nv.analyse

"""`nnvitals matrix`, on files as people save them."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from support import heavy_tailed, svd_spectrum

import nnvitals as nv
from nnvitals.cli.matrix import matrix_command
from nnvitals.sources.one_matrix import read_matrix
from nnvitals.sources.one_matrix.table import parse_table

MATRIX = heavy_tailed(12, 12, dtype=np.float64)


def parse(text, header=None, index=None, decimal=None):
    return parse_table(text, header, index, decimal).tolist()


def run(*arguments):
    return CliRunner().invoke(matrix_command, list(map(str, arguments)), catch_exceptions=False)


@given(
    shape=st.tuples(st.integers(3, 9), st.integers(3, 9)),
    marks=st.sampled_from([",.", ";.", ";,", ",,", "\t.", "\t,", " .", " ,", "|."]),
    header=st.booleans(),
    index=st.booleans(),
    named=st.booleans(),
    title=st.sampled_from(["", "Weights of layer 3\n", "My matrix\n\n", "# 1 2 3\n", "sep=;\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252"]),
)
def test_whatever_pandas_writes(
    tmp_path_factory, shape, marks, header, index, named, title, newline, encoding
):
    table = pd.DataFrame(MATRIX[: shape[0], : shape[1]])
    if named:
        table = table.rename(columns=lambda i: f"é{i}", index=lambda i: f"r{i}")
    options = {"sep": marks[0], "decimal": marks[1], "header": header, "index": index}
    text = (title + table.to_csv(lineterminator="\n", **options)).replace("\n", newline)
    path = tmp_path_factory.mktemp("table") / "w.csv"
    path.write_bytes(text.encode(encoding))
    np.testing.assert_array_equal(read_matrix(path), table)


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n4,5,6\n7,8,9",
        "My matrix\n1 2 3\n4 5 6\n7 8 9",
        "[[1, 2, 3],\n [4, 5, 6],\n [7, 8, 9]]",
        "[[1, 2, 3], [4, 5, 6], [7, 8, 9]]",
        "W = tensor([[1., 2.,\n  3.],\n [4., 5.,\n  6.],\n [7., 8.,\n  9.]], dtype=torch.float64)",
        ",Unnamed: 0,a,b,c\n0,0,1,2,3\n1,1,4,5,6\n2,2,7,8,9",
        ",,a,b,c\n0,0,1,2,3\n0,1,4,5,6\n1,0,7,8,9",
        ",w,w,w\n,0,1,2\n0,1.0,2.0,3.0\n1,4.0,5.0,6.0\n2,7.0,8.0,9.0",
        "Weights, layer one, final\n0,1,2\n1.0,2.0,3.0\n4.0,5.0,6.0\n7.0,8.0,9.0",
        "[1 2 3;\n 4 5 6;\n 7 8 9]",
        ",,,\n,1,2,3,,\n,4,5,6,,\n,,,,,\n,7,8,9,,",
        ",0,1,2\n0,1,2,3\n1,4,5,6\n2,7,8,9",
        '"","V1","V2","V3"\n"1",1,2,3\n"2",4,5,6\n"3",7,8,9',
        "id;a;b;c\n17;1,0;2;3\n4;4;5;6\n9;7;8;9e0",
        "  1.0   2.0\t3.0\n  4.0   5.0\t6.0\n  7.0   8.0\t9.0\n",
    ],
)
def test_a_matrix_as_it_is_typed_or_pasted(text):
    assert parse(text) == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]


def test_separators_of_thousands():
    for text in "1.234,5;2\n3;1.000", '"1,234.5",2\n3,"1,000"':
        assert parse(text) == [[1234.5, 2], [3, 1000]]


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ("0,1\n3,4\n6,9", "--header or --no-header", {"header": True}, [[3, 4], [6, 9]]),
        ("0,1\n3,4\n6,9", "first row", {"header": False}, [[0, 1], [3, 4], [6, 9]]),
        ("0,5,3\n1,2,9", "--index or --no-index", {"index": True}, [[5, 3], [2, 9]]),
        ("1,234;2\n3;4", "'1,234' on line 1", {"decimal": ","}, [[1.234, 2], [3, 4]]),
        ("2 2\n1.5 7\n3 4", "size of the matrix", {"header": True}, [[1.5, 7], [3, 4]]),
        ("7,05\n3,25", "single column", {"decimal": "."}, [[7, 5], [3, 25]]),
        ("1.234;2\n3;4", "--decimal", {"decimal": ","}, [[1234, 2], [3, 4]]),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(text, message, options, expected):
    with pytest.raises(nv.InputError, match=message):
        parse(text)
    assert parse(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no table of numbers"),
        ("1.5\n2.5\n", "at least two columns"),
        ("5,3,1\n4,2\n7,9,8", "line 2 has 2 cells"),
        ("5.5,3\n4,2,1\n7,9,8", "line 1 has 2 cells"),
        ("5,3,1\n4,,2\n7,9,8", "line 2 has an empty cell"),
        ("5,3.O,1\n4,2,1\n7,9,8", "line 1 has '3.O'"),
        ("NA,NA,NA\n4,2,1\n7,9,8", "line 1 has 'NA'"),
        ("5,3,1\n\n4,nan,2", "line 3 has 'nan'"),
        ("1/2,1/3,1/6\n4,2,1\n7,9,8", "line 1 has '1/2'"),
        ("1/2,5,1\n1/3,2,1\n1/6,9,8", "line 1 has '1/2'"),
        ("10%,20%,70%\n4,2,1\n7,9,8", "line 1 has '10%'"),
        ("1+2j,3j,2j\n4,2,1\n7,9,8", "line 1 has '1.2j'"),
        ("[[5, 3],\n [4, 2],\n [7, x],\n [1, 8]]", "line 3 has 'x'"),
        ("[[5 3]\n ...\n [4 2]]", "in place of values"),
        (str(np.ones((2, 3, 3))), "exactly one matrix"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 0.5", "Matrix Market"),
        ("0,5;0.25\n3;4", "decimal mark"),
        ("a,1,5\nb,3,4\nTotal,4,9", "line 3 is a row of totals"),
    ],
)
def test_a_bad_table_is_named_with_its_line(text, message):
    with pytest.raises(nv.InputError, match=message):
        parse(text)


@given(
    st.lists(st.sampled_from([*'0123.,;-e" \t\n\n\n#x[]', "[[", "]]", "1.5", "nan", "1e999"])).map(
        "".join
    )
)
def test_any_text_gives_a_finite_matrix_or_our_error(text):
    for header, index in (None, None), (True, True), (False, False):
        try:
            matrix = parse_table(text, header, index, None)
        except nv.InputError:
            continue
        assert matrix.ndim == 2
        assert matrix.size
        assert np.isfinite(matrix).all()


def test_the_command_gives_both_spectra_their_distribution_and_the_fit(tmp_path):
    np.save(tmp_path / "w.npy", np.asfortranarray(MATRIX))
    np.savetxt(tmp_path / "w.txt", MATRIX)
    for file in tmp_path / "w.npy", tmp_path / "w.txt":
        result = json.loads(run(file, "--json").stdout)
        own = np.array(result["eigenvalues"]["real"]) + 1j * np.array(result["eigenvalues"]["imag"])
        assert own.sum() == pytest.approx(np.trace(MATRIX))
        assert own.prod() == pytest.approx(np.linalg.det(MATRIX))
        [layer] = result["layers"]
        np.testing.assert_allclose(layer["eigenvalues"], svd_spectrum(MATRIX))
        counts, _ = np.histogram(layer["eigenvalues"], result["distribution"]["edges"])
        assert counts.tolist() == result["distribution"]["counts"]
        assert f"alpha {layer['alpha']:.2f}" in run(file).stdout


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[0, -1], [1, 0]], "0+1j, 0-1j"),
        ([[0, 0], [0, 0]], "zero matrix"),
        ([[3, 0, 0], [0, 2, 0]], "W W^T, largest first:\n  9, 4"),
    ],
)
def test_small_matrices_of_integers(tmp_path, matrix, expected):
    np.save(tmp_path / "w.npy", matrix)
    assert expected in run(tmp_path / "w.npy").stdout


def test_files_that_are_not_one_matrix(tmp_path):
    np.save(tmp_path / "kernel.npy", np.ones((2, 2, 2)))
    np.save(tmp_path / "objects.npy", np.array([[None]]))
    (tmp_path / "wide.txt").write_text("1 2\n3 4", encoding="utf-16")
    for name, message in ("kernel.npy", "shape"), ("objects.npy", "object"), ("wide.txt", "UTF-8"):
        with pytest.raises(nv.InputError, match=message):
            read_matrix(tmp_path / name)


def test_the_matrix_is_never_overwritten(tmp_path):
    np.savetxt(file := tmp_path / "w.csv", MATRIX, delimiter=",")
    with pytest.raises(nv.InputError, match="the matrix itself"):
        run(file, "-o", file)

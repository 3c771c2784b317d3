import gzip

import numpy as np
import pytest

import olo_jax as olo
from olo_jax.streams import Dataset, Gradients, Portfolio, Table


def test_csv_gzip_and_libsvm_agree(write, tmp_path):
    text = "a,y,b\n0.5,1,1\n0,-1,0\n0.1,1,0\n"
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode()))
    libsvm = write("1 qid:3 1:0.5 2:1 # note\n\n-1 qid:3\n1\tqid:4\t1:0.1\n", "t.svm")
    for path, target in [(write(text, "t.csv"), "y"), (tmp_path / "t.csv.gz", "y"), (libsvm, None)]:
        features, labels = Table(path, target=target, loss="logistic").table
        assert (features.tolist(), labels.tolist()) == ([[0.5, 1], [0, 0], [0.1, 0]], [1, -1, 1])


def test_a_file_without_a_header_keeps_its_first_row(write):
    assert Gradients(write("1,2\n3,4\n", "g.csv")).table.tolist() == [[1, 2], [3, 4]]


def test_prices_become_relatives(write):
    stream = Portfolio(
        write("day,a,b\nMon,10,4\nTue,11,2\n", "p.csv"), values="prices", columns=["a", "b"]
    )
    np.testing.assert_allclose(stream.table, [[1.1, 0.5]])


def test_a_bundled_set_is_scaled_only_on_request():
    assert Dataset("wine", loss="softmax").table[0].max() > 1000
    stream = Dataset("wine", loss="softmax", standardize=True, intercept=True)
    np.testing.assert_allclose(stream.table[0].std(0), [1] * 13 + [0])
    assert stream.dim == 14 * 3
    assert "looks ahead" in stream.remarks[0]


@pytest.mark.parametrize(
    ("text", "make", "message"),
    [
        (
            "a,y\n1,2\nx,3\n",
            lambda p: Table(p, target="y", loss="square"),
            "row 2, column 'a': 'x'",
        ),
        (
            "a,label\n1,2\n",
            lambda p: Table(p, target="lable", loss="square"),
            "Did you mean 'label'",
        ),
        ("a,y\n1,2\n", lambda p: Table(p, loss="square"), "target is missing"),
        ("1 1:1\n1 1:1 1:3\n", lambda p: Table(p, loss="square"), "line 2"),
        ("a,b\n1,2,3\n4,5,6\n", Gradients, "line 2"),
        ("a\n10\nnull\n11\n", lambda p: Portfolio(p, values="prices"), "row 2, column 'a'"),
        ("a\n10\n11\n", Portfolio, "look like prices"),
        ("a,b\n", Gradients, "no rows"),
        ("", Gradients, "cannot be parsed"),
    ],
)
def test_bad_files_are_named(text, make, message, write):
    with pytest.raises(olo.InputError, match=rf"data\.txt.*{message}"):
        make(write(text, "data.txt"))

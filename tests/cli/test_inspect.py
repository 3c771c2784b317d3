import gzip

import pytest


def test_it_shows_the_shape_the_guesses_and_the_first_rows(olo_command, write):
    text = "Date;Dose;Outcome\n15.01.2024;1,5;yes\n02.01.2024;;no\n01.01.2024;9,75;no\n"
    done = olo_command("inspect", write(text, "visits.csv"), "--target", "outcome", "--rows", 2)
    assert done.code == 0
    for shown in [
        "3 rows, 3 columns",
        "separated by semicolons",
        "left out as dates: 'Date'",
        "row 2, column 'Dose' (line 3): the value is missing",
        "rows are reversed",
        "no is -1 and yes is +1",
        "1.5",
    ]:
        assert shown in done.out
    assert "9.75" not in done.out


def test_it_shows_wide_data_sparsely(olo_command, tmp_path):
    (tmp_path / "wide.gz").write_bytes(gzip.compress(b"1 0:2 999999:0.5\n0 7:1\n"))
    out = olo_command("inspect", tmp_path / "wide.gz").out
    assert "LIBSVM, 2 rows, 1000000 features, 3 values" in out
    assert "0:2 999999:0.5" in out


@pytest.mark.parametrize(("keys", "code"), [([], 2), (["--decimal", ","], 0)])
def test_it_takes_the_keys_that_settle_a_doubt(keys, code, olo_command, write):
    done = olo_command("inspect", write("a;b\n1.234;5\n", "doubt.csv"), *keys)
    assert done.code == code
    assert "1234" in done.out if keys else "doubt.csv: column 'a'" in done.err

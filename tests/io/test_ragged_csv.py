"""Rows of unequal length keep their cells and their order. `csv.reader` is the oracle."""

import csv
import io

import numpy as np
import pytest

import rnncast
from rnncast.io.read_config import ReadConfig
from rnncast.io.readers.delimited import read_delimited


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("separator", [",", ", ", "\t"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_cells_equal_those_of_csv_reader(seed, separator, newline):
    rng = np.random.default_rng(seed)
    cells = ["1", "2.5", '"x, y"', '"two\nlines"', '"a ""b"", ""c"""', '5" disk', ""]
    rows = [["a", "b", "c", "d"], *[["1", "2", "3", "4"]] * 60]
    for index in range(200):
        rows += [[str(index), *rng.choice(cells, rng.integers(4))]] + [[]] * (index % 50 == 7)
    text = newline.join(map(separator.join, rows))
    frame = read_delimited(text.encode(), ReadConfig(), []).frame
    stream = io.StringIO(text, newline="")
    parsed = enumerate(csv.reader(stream, delimiter=separator[0], skipinitialspace=True), 1)
    expected = {number: (row + [""] * 4)[:4] for number, row in parsed if row and number > 1}
    actual = {number: [*row.fillna("").str.lstrip()] for number, row in frame.iterrows()}
    assert actual == expected


def test_unclosed_quote_in_a_large_file_is_an_error(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("t,y\n" + "".join(f"{t},{chr(34) * (t == 900)}5\n" for t in range(30_000)))
    with pytest.raises(rnncast.InputError, match="quote left open"):
        rnncast.inspect(path)

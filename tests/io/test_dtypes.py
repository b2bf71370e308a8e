"""Dtypes of frames, workbooks and Parquet directories are preserved."""

import io
from dataclasses import asdict

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from rnncast.data.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

DAYS = pd.date_range("2024-01-01", periods=3)
TABLE = pd.DataFrame({"shop": list("aaabbb"), "ds": [*DAYS, *DAYS], "y": np.arange(6) + 101.241})
EXPECTED = {"a": ("2024-01-01", [*TABLE.y[:3]]), "b": ("2024-01-01", [*TABLE.y[3:]])}


def build_workbook(frame, **options):
    frame.to_excel(file := io.BytesIO(), engine="xlsxwriter", **options)
    return file.getvalue()


def test_workbook_numbers_are_not_parsed_as_text(load_dataset, extract_series):
    decimal_comma_dataset = load_dataset(
        TABLE.assign(y=1.5).to_csv(sep=";", decimal=",", index=False)
    )
    assert (
        extract_series(
            load_dataset(
                build_workbook(TABLE, index=False), **asdict(decimal_comma_dataset.read_config)
            )
        )
        == EXPECTED
    )


def test_merged_cells_fill_every_row(load_dataset):
    table = pd.concat({"tea": TABLE, "wine": TABLE}, names=["item"]).droplevel(1)
    dataset = load_dataset(build_workbook(table.set_index(["shop", "ds"], append=True)))
    assert dataset.panel.format_labels() == ["tea / a", "tea / b", "wine / a", "wine / b"]


@pytest.mark.parametrize("cached_value", ["", 0])
def test_uncalculated_formulas_are_refused_only_in_used_columns(load_dataset, cached_value):
    with xlsxwriter.Workbook(file := io.BytesIO()) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write_row(0, 0, ["t", "sold", "double"])
        for row in (1, 2, 3):
            worksheet.write_row(row, 0, [row, 5])
            worksheet.write_formula(row, 2, f"=2*B{row + 1}", None, cached_value)
    for options in ({}, {"target": "double"}):
        with pytest.raises(InputError, match=r"'double' has formulas.*save it"):
            load_dataset(file.getvalue(), **options)
    assert load_dataset(file.getvalue(), target="sold").panel.values.tolist() == [5, 5, 5]


def test_unused_columns_of_any_type_are_ignored(load_dataset, extract_series, tmp_path):
    frame = pl.from_pandas(TABLE).with_columns(raw=b"\xff\xfe", big=pl.lit(2**100, pl.Int128))
    frame.write_parquet(tmp_path / "odd.parquet")
    objects = frame.with_columns(pl.Series("any", [object()] * 6, pl.Object))
    for source in (objects, tmp_path / "odd.parquet", tmp_path, TABLE.assign(raw=b"\xff")):
        assert extract_series(load_dataset(source, id="shop")) == EXPECTED
    assert extract_series(load_dataset(tmp_path / "odd.parquet")) == EXPECTED


def test_ids_may_be_bytes(load_dataset):
    assert len(load_dataset(TABLE.assign(shop=TABLE.shop.str.encode("ascii"))).panel) == 2


def test_large_integer_ids_with_null_stay_exact(load_dataset, build_naive_table):
    ids = [2**60 + 1, 2**60 + 2, None]
    dataset = load_dataset(
        pl.DataFrame({"shop": "a", "item": ids, "ds": 1, "y": 1.0}), id=["shop", "item"]
    )
    assert dataset.to_native_frame(build_naive_table(dataset))["item"].to_list() == ids


@pytest.mark.parametrize("start", [1814, 45000])
def test_frame_integers_are_steps(load_dataset, start):
    panel = load_dataset(
        pd.DataFrame({"ds": range(start, start + 100), "y": np.arange(100) % 7})
    ).panel
    assert (panel.calendar.freq, panel.seasons) == ("1", (7,))


def test_changed_comment_column_does_not_split_series(load_dataset):
    for table in (TABLE, TABLE[:3].drop(columns="shop")):
        training_table = table.assign(comment="checked")
        assert (
            load_dataset(training_table).panel.compute_digest()
            == load_dataset(table).panel.compute_digest()
        )
        new_table = table.assign(comment=["checked"] * (len(table) - 1) + ["estimate"])
        for order in (training_table.columns, training_table.columns[::-1]):
            fitted = load_dataset(training_table[order])
            assert (
                load_dataset(new_table[order], **asdict(fitted.read_config)).panel.compute_digest()
                == fitted.panel.compute_digest()
            )


def test_label_becomes_key_when_it_distinguishes_rows(load_dataset, extract_series):
    assert (
        extract_series(load_dataset(TABLE, **asdict(load_dataset(TABLE[:3]).read_config)))
        == EXPECTED
    )


def test_encoding_note_shows_decoded_id(load_dataset):
    dataset = load_dataset("país,t,y\nEspaña,1,1\nEspaña,2,2\n".encode("cp1252"))
    assert f"'{dataset.panel.format_labels()[0]}'" in dataset.notes[0].text


def test_polars_directories_and_symlinked_partitions_are_read(
    load_dataset, extract_series, tmp_path
):
    pl.from_pandas(TABLE).write_parquet(directory := tmp_path / "parts", partition_by="shop")
    (directory / "shop=b").rename(tmp_path / "elsewhere")
    (directory / "shop=b").symlink_to(tmp_path / "elsewhere")
    assert extract_series(load_dataset(directory)) == EXPECTED
    (directory / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta"):
        load_dataset(directory)


def test_differing_file_schemas_are_unified_or_reported(load_dataset, extract_series, tmp_path):
    TABLE[:3].assign(y=[1, 2, 3]).set_axis([7, 3, 9]).to_parquet(tmp_path / "a.parquet")
    second_table = (
        TABLE[3:].rename(columns={"y": "Y"}).assign(later=[1, None, 3]).astype({"shop": "category"})
    )
    second_table.to_parquet(tmp_path / "b.parquet")
    assert extract_series(load_dataset(tmp_path)) == EXPECTED | {"a": ("2024-01-01", [1, 2, 3])}
    for incompatible_table, message in [
        (second_table.assign(ds=DAYS.tz_localize("CET")), "differs"),
        (second_table.drop(columns="Y"), "has no column 'y'"),
    ]:
        incompatible_table.to_parquet(tmp_path / "b.parquet")
        with pytest.raises(InputError, match=rf"b\.parquet {message}"):
            load_dataset(tmp_path)

"""What workbooks, Parquet, Zarr and NetCDF hold besides plain values."""

import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
import xlsxwriter
import zarr

from ztpdist import read_counts
from ztpdist.data.chunked import loaded
from ztpdist.data.inputs import as_counts, from_dense
from ztpdist.io.formats import FORMATS, Format


def test_opendocument_with_merged_labels(tmp_path, rows, daily):
    rows.set_index(["site", "date"]).to_excel(tmp_path / "t.ods", engine="odf", merge_cells=True)
    assert np.array_equal(read_counts(tmp_path / "t.ods", "date,site", "n").to_numpy(), daily)


def test_hours_that_were_filled_down(tmp_path):
    book, serial, values = openpyxl.Workbook(), 43831.0, 5 + np.arange(4000) % 7
    book.active.append(["date", "n"])
    for row, value in enumerate(values.tolist(), 2):
        book.active.append([serial, value])
        book.active.cell(row, 1).number_format = "yyyy-mm-dd hh:mm"
        serial += 1 / 24
    book.save(tmp_path / "t.xlsx")
    assert np.array_equal(read_counts(tmp_path / "t.xlsx", "date:hour", "n").to_numpy(), [values])


def test_a_formula_that_was_never_calculated_is_no_zero(tmp_path):
    table = [["site", "a", "b", "Total"], ["x", 1, "=1+1", "=B2+C2"], ["y", 3, 4, "=B3+C3"]]
    other = openpyxl.Workbook()
    with xlsxwriter.Workbook(tmp_path / "zero.xlsx") as book:
        page = book.add_worksheet()
        for number, row in enumerate(table):
            page.write_row(number, 0, row), other.active.append(row)
    other.save(tmp_path / "empty.xlsx")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"row 2, column 'b'.*never calculated"):
            read_counts(path, "site")
        assert read_counts(path, "site", ignore="b").total == 4


def test_parquet_periods_in_a_new_process(tmp_path):
    months = pd.period_range("2024-01", periods=8, freq="M")
    pd.DataFrame({"month": months, "n": 3}).to_parquet(path := tmp_path / "t.parquet")
    code = f"import ztpdist; print(ztpdist.read_counts({str(path)!r}, 'month', 'n').labels)"
    assert "2024-08-01" in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("names", [["a", "b"], None])
@pytest.mark.parametrize(("kind", "fill"), [("u2", 65535), ("i4", -1)])
def test_what_zarr_never_wrote_is_unknown(tmp_path, names, kind, fill):
    group = zarr.open_group(tmp_path / "t.zarr", mode="w", zarr_format=3)
    array = group.create_array(
        "n", shape=(4, 6), chunks=(2, 6), dtype=kind, fill_value=fill, dimension_names=names
    )
    array[:2] = 5
    path = tmp_path / "t.zarr"
    for counts in (read_counts(path), read_counts(path, missing="7"), loaded(as_counts(array))):
        assert (counts.total, counts.unknown) == (60, 12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["S8", object])
@pytest.mark.parametrize("variable", ["station_name", "station"])
def test_stations_keep_their_names(tmp_path, kind, variable):
    names = ("station", np.array(["Quay", "Park"], kind), {"cf_role": "timeseries_id"})
    data = xr.Dataset({"n": (("station", "time"), [[1, 2, 3], [4, 5, 6]]), variable: names})
    data.to_netcdf(tmp_path / "t.nc"), data.to_zarr(tmp_path / "t.zarr", zarr_format=2)
    for path in tmp_path.iterdir():
        assert read_counts(path).to_xarray().sel(station="Park").sum() == 15


def test_a_new_format_needs_only_its_own_entry(tmp_path, monkeypatch):
    def read(path, options):
        return from_dense(np.array(json.loads(path.read_text())))

    monkeypatch.setitem(FORMATS._entries, "json", Format(read, (".json",)))
    (tmp_path / "counts.JSON").write_text("[[1, 0], [2, 3]]")
    counts = read_counts(tmp_path / "counts.JSON", "site,year")
    assert counts.to_xarray().sum("year").values.tolist() == [1, 5]

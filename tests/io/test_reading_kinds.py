"""Files as people save them, each with the right reading or a refusal that can be settled."""

import gzip
import shutil
import sys

import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray as xr

from ztpdist import fit, read_counts

GRID = np.array([[1, 2, 3], [4, 5, 6]])


def shown(counts, mode):
    return counts.labels.text(counts.labels.values[mode])


def table(rows, columns, mean=30, seed=0):
    values = np.random.default_rng(seed).poisson(mean, (len(rows), len(columns)))
    return pd.DataFrame(
        values, pd.Index(list(rows), name="site"), pd.Index(list(columns), name="k")
    )


def series(*dates):
    return "site,date,n\n" + "".join(f"{site},{date},2\n" for site in "AB" for date in dates)


def with_sums(parts, sums):
    """`sums` maps a label to its place and its parts."""
    rows = list(parts.iterrows())
    for label, (place, members) in sums.items():
        rows.insert(place, (label, parts.loc[list(members)].sum()))
    return pd.DataFrame(dict(rows)).T.rename_axis(index="site", columns="k")


SUMS = {
    "last": {"Maailma": (6, "abcdef")},
    "first": {"全国": (0, "abcdef")},
    "subtotals": {"Nord": (2, "ab"), "Süd": (7, "cdef"), "Land": (8, "abcdef")},
    "headings": {"Norte": (0, "abc"), "Sur": (4, "def")},
    "scattered": {"Coast": (3, "ace")},
}


@pytest.mark.parametrize("sums", SUMS.values(), ids=SUMS)
@pytest.mark.parametrize("width", [8, 700])
def test_sums_are_left_out_in_any_language_and_layout(sums, width):
    parts = table("abcdef", [f"k{n}" for n in range(width)])
    whole = with_sums(parts, sums)
    long = whole.stack().rename("n").reset_index()
    for counts in (
        read_counts(whole, "site"),
        read_counts(whole.T, "k"),
        read_counts(long, "site,k", "n"),
        read_counts(long.assign(one="x"), "one,k", "n"),
    ):
        assert counts.total == parts.sum().sum()
        assert all(label in str(counts.notes) for label in sums)
    assert read_counts(whole, "site", keep=list(sums)).total == whole.sum().sum()


def test_the_margins_of_a_tiny_table(read):
    text = "ort;2019;2020;Zusammen\nA;3;5;8\nB;4;8;12\nC;6;1;7\nZusammen;13;14;27\n"
    assert read(text, "ort").to_numpy().tolist() == [[3, 5], [4, 8], [6, 1]]


def test_a_busy_counter_is_no_population(read):
    assert read("day,a,b,c\n2020-01-01,9000,4,1\n2020-01-02,8000,5,0\n", "day").total == 17010


def test_a_sum_survives_suppressed_parts_and_a_slip():
    parts = table("abcd", [f"k{n}" for n in range(30)])
    whole = with_sums(parts, {"Land": (4, "abcd")}).astype(object)
    whole.iloc[0, 0], whole.iloc[4, 1] = "<50", whole.iloc[4, 1] + 1
    assert shown(read_counts(whole, "site", missing="<50"), 0) == list("abcd")


def test_a_total_stays_where_it_has_no_parts(read):
    text = "a,year,sex,n\nx,2000,Total,9\nx,2001,F,3\nx,2001,M,4\nx,2001,Total,7\n"
    assert read(text, "a,year", "n").values.tolist() == [9, 7]
    assert read(text, "a,year", "n", where="sex=f,m").values.tolist() == [7]
    with pytest.raises(ValueError, match="no row has the sex 'W'"):
        read(text, "a,year", "n", where={"sex": "W"})


def test_ordinary_tables_raise_no_alarm():
    for seed in range(90):
        rng = np.random.default_rng(seed)
        rows, width = rng.integers(2, [5, 12, 90][seed % 3], 2)
        rates = np.outer(rng.lognormal(size=rows), rng.lognormal(size=width)) if seed % 2 else 1
        mean = rng.choice([0.3, 3, 30, 3000]) * rates
        wide = table([f"s{n}" for n in range(rows)], [f"k{n}" for n in range(width)], mean, seed)
        long = wide.stack().rename("n").reset_index()
        log = long.sample(200, replace=True, random_state=seed).rename(columns={"n": "weight"})
        log["day"] = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 900, 200), "D")
        for counts in (read_counts(wide, "site"), read_counts(long, "site,k", "n")):
            assert np.array_equal(counts.to_numpy(), wide) and not counts.notes, seed
        for modes in ("site,k", "site,day", "k,day:month"):
            assert read_counts(log, modes).total == 200


@pytest.mark.parametrize("rows_a_cell", [1, 2])
def test_a_count_table_is_not_taken_for_a_log(rows_a_cell):
    parts = [table("abcde", "uvwxyz", seed=n).stack() for n in range(rows_a_cell)]
    long = pd.concat(parts).rename("tapaukset").reset_index()
    with pytest.raises(ValueError, match=r"--count tapaukset.*--ignore tapaukset"):
        read_counts(long, "site,k")
    assert read_counts(long, "site,k", ignore="tapaukset").total == len(long)
    numbered = long.assign(tapaukset=range(len(long)))
    assert read_counts(numbered, "site,k").total == len(long)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("site,Einwohner,owl,tit\nA,52000,1,4\nB,81000,3,0\n", "Einwohner"),
        ("Nr,site,owl,tit\n1,A,1,4\n2,B,3,0\n", "Nr"),
        ("site,plot id,owl,tit\nA,7,1,4\nB,9,3,0\n", "plot id"),
        ("site,area,w1,w2,w3\nA,7,1,4,0\nB,9,3,0,0\n", "area"),
        ("site,2020,2021,size in 2020\nA,1,4,70\nB,3,0,90\n", "size in 2020"),
    ],
)
def test_columns_unlike_the_rest_are_refused_by_name(read, text, word):
    with pytest.raises(ValueError, match=f"'{word}'.*--ignore.*--keep"):
        read(text, "site")
    assert read(text, "site", ignore=[word]).total == 8
    assert word in shown(read(text, "site", keep=[word]), 1)


def test_columns_beside_dates_are_left_out(read):
    text = ",kreis,ags,lat,3/14/20,3/13/20,3/16/20\n0,A,1001,54.7,1,2,8\n1,B,1002,54.3,4,5,3\n"
    counts = read(text, "kreis", wide="day")
    assert shown(counts, 1) == ["2020-03-13", "2020-03-14", "2020-03-16"]
    assert counts.to_numpy().tolist() == [[2, 1, 8], [5, 4, 3]] and len(counts.notes) == 3
    assert read(text, "kreis", wide="day:week").to_numpy().tolist() == [[3, 8], [9, 3]]
    assert read(text, "kreis", wide="day", where={"day": ["3/16/20"]}).total == 11
    assert read("date,Jahr,a,b\n2019-12-31,2019,1,2\n2020-01-01,2020,3,4\n", "date").total == 10
    assert read("site,2021,2020\nA,1,2\nB,3,4\n", "site").labels.values[1].tolist() == [2020, 2021]


def test_absent_cells_are_unknown_where_zeros_are_listed(read):
    text = "a,b,n\nx,u,0\nx,v,2\ny,u,3\n"
    assert (read(text, "a,b", "n").zeros, read(text, "a,b", "n", absent="zero").zeros) == (1, 2)
    assert read(text.replace("0", "1"), "a,b", "n").unknown == 0
    assert read("day,a,b\n2020-01-01,1,2\n2020-01-03,3,4\n", "day:day").unknown == 2


def test_a_mode_that_another_fixes_makes_no_zeros(read):
    log = "date,year,kind\n2019-12-30,2019,a\n2019-12-30,2019,a\n2020-01-02,2020,b\n"
    counts = read(log, "date:day,year,kind")
    assert (counts.total, counts.zeros, counts.unknown) == (3, 6, 8)
    long = table("abcdef", "uvwxyz").stack().rename("n").reset_index()
    long["region"] = np.where(long.site < "d", "north", "south")
    assert read_counts(long, "region,site,k", "n").zeros == 0
    assert read_counts(long, "region,site,k", "n", absent="zero").zeros == 36


def test_a_stray_date_makes_no_zeros(read):
    text = series(*pd.date_range("2024-03-01", periods=12).date)
    for stray in ("1970-01-01", "9999-12-31"):
        counts = read(text + f"C,{stray},1\n", "site,date:day", "n")
        assert counts.shape == (2, 12) and stray in counts.notes[0]
    assert read(text + "A,1970-01-01,1\n", "site,date:year", "n", keep="date").shape == (2, 55)
    near = read(text + "A,2022-03-01,1\n", "site,date:day", "n")
    assert (near.shape, near.total) == ((2, 13), 49)


def test_the_hour_that_the_clocks_skip_is_no_cell(read):
    hours = pd.date_range("2023-03-11 22:00", periods=9, freq="h", tz="America/Denver").delete(7)
    frame = pd.DataFrame({"date": hours, "site": "A"})
    for counts in (read_counts(frame, "date:hour,site"), read(frame.to_csv(), "date:hour,site")):
        assert (counts.shape, counts.zeros) == ((9, 1), 1)
        assert "2023-03-12 02:00" not in shown(counts, 0)


@pytest.mark.parametrize(
    "footer", ["\nStatistik Austria,,\n", "Fuente: INE,,\n", "Source: the city, 2024\n"]
)
def test_footnotes_are_not_labels(read, footer):
    counts = read("site,a,b\nA,1,2\nB,3,4\nC,,\n" + footer, "site")
    assert (shown(counts, 0), counts.total) == (["A", "B", "C"], 10)


@pytest.mark.parametrize(
    ("dates", "mode", "options", "first", "size"),
    [
        (["15/06/67", "15/06/70"], "date:year", {}, "1967-01-01", 4),
        (["15 Jun 67", "15 Jun 70"], "date:year", {}, "1967-01-01", 4),
        (["670615", "700615"], "date", {"date_format": "%y%m%d"}, "1967-06-15", 2),
        (["19/11/28", "19/11/30"], "date:day", {"date_format": "%y/%m/%d"}, "2019-11-28", 3),
        (["2015-W53", "2016-W02"], "date:week", {}, "2015-12-28", 3),
        (["Okt 2020", "März 2021"], "date:month", {}, "2020-10-01", 6),
        (["janv. 2021", "déc. 2020"], "date", {}, "2020-12-01", 2),
        (["11/2020", "01/2021"], "date:month", {}, "2020-11-01", 3),
        (["3 de enero de 2021", "5 de enero de 2021"], "date:day", {}, "2021-01-03", 3),
        (["2010-11", "2011-12"], "date", {}, "2010-11", 2),
    ],
)
def test_dates_in_other_spellings(read, dates, mode, options, first, size):
    counts = read(series(*dates), ["site", mode], "n", **options)
    assert (shown(counts, 1)[0], counts.shape[1]) == (first, size)


def test_doubtful_dates_are_refused(read):
    with pytest.raises(ValueError, match=r"19/11/28.*--date-format"):
        read(series("19/11/28", "19/11/30"), "site,date:day", "n")
    with pytest.raises(ValueError, match="which day"):
        read(series("Nov 2020"), "site,date:day", "n")
    with pytest.raises(ValueError, match="--date-format"):
        read(series("2020_01_02"), "site,date", "n", date_format="%d.%m.%Y")


@pytest.mark.parametrize(
    "labels",
    [["plot 2", "plot 10"], ["6:00-6:59", "10:00-10:59"], ["Jan", "Feb", "Apr"], ["Mon", "Fri"]],
)
def test_labels_sort_as_people_expect(read, labels):
    assert shown(read(series(*labels[::-1]), "site,date", "n"), 1) == labels


@pytest.mark.parametrize("code", ["<5", "-999", "k.A."])
def test_codes_for_not_known(read, code):
    text = f"a,b,n\nx,u,{code}\nx,v,2\n"
    with pytest.raises(ValueError, match=f"{code}.*--missing"):
        read(text, "a,b", "n")
    assert read(text, "a,b", "n", missing=code).unknown == 1


def test_merged_cells_and_two_header_rows(tmp_path, read):
    book = openpyxl.Workbook()
    for row in (
        ["town", "year", "owl", None, "tit", None],
        [None, None, "F", "M", "F", "M"],
        ["A", 2020, 1, 2, 5, 9],
        [None, 2021, 5, 6, 7, 3],
    ):
        book.active.append(row)
    for cells in ("A1:A2", "B1:B2", "C1:D1", "E1:F1", "A3:A4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    text = ",,owl,,tit,\ntown,year,F,M,F,M\nA,2020,1,2,5,9\nA,2021,5,6,7,3\n"
    options = {"modes": "town,year", "wide": "bird"}
    for counts in (read_counts(tmp_path / "t.xlsx", **options), read(text, **options)):
        assert shown(counts, 2) == ["owl F", "owl M", "tit F", "tit M"]
        assert counts.to_numpy().tolist() == [[[1, 2, 5, 9], [5, 6, 7, 3]]]


@pytest.mark.parametrize(
    "text",
    [
        '"","a","b","c"\n"x",1,2,3\n"y",4,5,6\n',
        "a\tb\tc\nx\t1\t2\t3\ny\t4\t5\t6\n",
        '"a" "b" "c"\n"x" 1 2 3\n"y" 4 5 6\n',
    ],
)
def test_matrices_from_r(read, text):
    counts = read(text)
    assert np.array_equal(counts.to_numpy(), GRID) and shown(counts, 1) == ["a", "b", "c"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "encoding",
    [
        {"_FillValue": 99},
        {"_FillValue": 99, "scale_factor": 2},
        {"_FillValue": -1, "scale_factor": 0.1},
    ],
)
def test_packed_arrays_are_decoded(tmp_path, encoding):
    values = [[2, 6, np.nan], [0, 14, 2]]
    times = ("time", [0, 1, 2], {"units": "months since 2020-01-01"})
    data = xr.Dataset({"n": (("site", "time"), values)}, {"time": times})
    packed = {"n": {"dtype": "int16", **encoding}}
    data.to_netcdf(tmp_path / "a.nc", encoding=packed)
    for version in (2, 3):
        data.to_zarr(tmp_path / f"{version}.zarr", encoding=packed, zarr_format=version)
    for name in ("a.nc", "2.zarr", "3.zarr", "3.zarr/n"):
        assert np.array_equal(read_counts(tmp_path / name).to_numpy(), values, equal_nan=True), name


def test_netcdf_calendars_and_unwritten_parts(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as data:
        data.createDimension("site", 2), data.createDimension("time", 3)
        data.createVariable("n", "i4", ("site", "time"))[0] = [1, 0, 3]
        time = data.createVariable("time", "i4", ("time",))
        time[:], time.units, time.calendar = [28, 29, 30], "days since 2001-02-01", "360_day"
    counts = read_counts(tmp_path / "a.nc")
    assert (counts.total, counts.zeros, counts.unknown) == (4, 1, 3)
    assert shown(counts, 1)[1].startswith("2001-02-30")


def test_the_order_of_a_matrix_is_never_guessed(read):
    text = "matrix\n2\n2 3\n1\n4\n2\n5\n3\n6\n"
    with pytest.raises(ValueError, match="--matrix-order"):
        read(text, file="t.tns")
    assert np.array_equal(read(text, file="t.tns", matrix_order="columns").to_numpy(), GRID)
    assert read(text, file="t.tns", matrix_order="rows").to_numpy()[0].tolist() == [1, 4, 2]
    assert np.array_equal(read("matrix\n2\n2 3\n1 2 3\n4 5 6\n", file="t.tns").to_numpy(), GRID)


def test_containers(tmp_path):
    long = pd.DataFrame({"a": list("xxxyyy"), "b": [7, 8, 9] * 2, "n": GRID.ravel()})
    long.to_parquet(tmp_path / "parts", partition_cols=["b"])
    for name in ("t.zip", "t.csv.xz", "t.csv.bz2", "t.tar"):
        long.to_csv(tmp_path / name, index=False)
    for path in tmp_path.iterdir():
        assert np.array_equal(read_counts(path, "a,b", "n").to_numpy(), GRID), path.name
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.csr_array(GRID))
    np.savez(tmp_path / "dense.npz", counts=GRID, years=[1, 2, 3])
    scipy.io.savemat(tmp_path / "s.mat", {"study": {"data": {"n": GRID}, "note": "x"}})
    for name in ("sparse.npz", "dense.npz", "s.mat"):
        assert np.array_equal(read_counts(tmp_path / name).to_numpy(), GRID), name
        assert read_counts(tmp_path / name, missing=[6]).unknown == 1


def test_an_archive_of_several_files_asks_which(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.csv", "b.csv", "README.txt"):
        (tmp_path / "in" / name).write_text(series(2020, 2021))
    archive = shutil.make_archive(tmp_path / "t", "zip", tmp_path / "in")
    with pytest.raises(ValueError, match=r"holds a\.csv, b\.csv\. Choose one with --name"):
        read_counts(archive, "site,date", "n")
    assert read_counts(archive, "site,date", "n", name="b.csv").total == 8


def test_10x_features_of_another_kind_are_left_out(tmp_path):
    (folder := tmp_path / "in").mkdir()
    scipy.io.mmwrite(folder / "s1_matrix.mtx", scipy.sparse.coo_array(GRID.T))
    features = b"1\tg\tGene Expression\n2\tCD3\tAntibody Capture\n3\th\tGene Expression\n"
    (folder / "s1_features.tsv.gz").write_bytes(gzip.compress(features))
    (folder / "s1_barcodes.tsv").write_text("A-1\nC-1\n")
    for source in (folder, shutil.make_archive(tmp_path / "t", "gztar", tmp_path, "in")):
        assert read_counts(source).to_numpy().tolist() == [[1, 4], [3, 6]]
    assert read_counts(folder, keep=["Antibody Capture"]).total == 21


def test_anndata(tmp_path):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(np.log1p(GRID), layers={"umi": scipy.sparse.csr_matrix(GRID)})
    data.var_names = ["g", "h", "i"]
    data.write_h5ad(tmp_path / "a.h5ad")
    counts = read_counts(tmp_path / "a.h5ad", "gene,cell")
    assert np.array_equal(counts.to_numpy(), GRID.T) and shown(counts, 0) == ["g", "h", "i"]
    assert "umi" in counts.notes[0]
    with pytest.raises(ValueError, match="fractional"):
        read_counts(tmp_path / "a.h5ad", name="X")
    for given in (data, anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")):
        assert np.array_equal(read_counts(given, "gene,cell").to_numpy(), GRID.T)
    assert fit(data, rank=1, method="poisson").rates().sel(gene="h").sum() == pytest.approx(7, 0.01)


def test_without_anndata_the_message_says_what_to_install(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(ValueError, match=r"ztpdist\[anndata\]"):
        read("", file="a.h5ad")


@pytest.mark.parametrize(("year", "total"), [(2019, 70_022_905), (2023, 57_837_449)])
def test_auckland_as_published(shared_data, year, total):
    path = shared_data / f"auckland_pedestrians_{year}.csv.gz"
    counts = read_counts(path, ["date", "hour"], wide="site", ignore=["year"])
    assert (counts.shape, counts.total, counts.notes) == ((365, 24, 21), total, ())
    assert shown(counts, 1) == [f"{hour}:00-{hour}:59" for hour in range(24)]


def by_year(rows, **options):
    table = pd.DataFrame([row for _, row in rows]).rename(columns=lambda n: str(2010 + n))
    table.insert(0, "area", [name for name, _ in rows])
    return read_counts(table, "area", wide="year", **options)


@pytest.mark.parametrize("seed", range(3))
def test_a_total_of_suppressed_or_rounded_parts_and_a_mean_are_left_out(seed):
    rng = np.random.default_rng(seed)
    small, large = rng.poisson(6, (20, 10)), rng.poisson(400, (6, 10))
    rows = [(f"b{n}", np.where(row < 5, "<5", row.astype(str))) for n, row in enumerate(small)]
    rows += [("The far northern isles", ["<5"] * 10)]
    counts = by_year([("Alba", small.sum(axis=0) + 2), *rows], missing="<5")
    assert (counts.shape[0], counts.total) == (21, small[small >= 5].sum())

    rounded = (np.vstack([large, large.sum(axis=0)]) / 5).round().astype(int) * 5
    rows = list(zip([*"abcdef", "Canada"], rounded, strict=True))
    assert by_year(rows).total == rounded[:-1].sum()
    assert by_year([*rows[:-1], ("Mittelwert", rounded[:-1].sum(0) // 6)]).shape[0] == 6


def test_a_subtotal_may_have_one_part_and_two_parts_may_be_equal():
    a, b, c, d, e = np.random.default_rng(0).poisson(50, (5, 10))
    parts = [("N", a + b), ("a", a), ("b", b), ("City", c), ("c", c), ("S", d + e), ("d", d)]
    assert by_year([("Land", a + b + c + d + e), *parts, ("e", e)]).total == sum(a + b + c + d + e)
    equal = [("a", a), ("b", a), ("c", c), ("d", d), ("Land", 2 * a + c + d)]
    assert by_year(equal).total == sum(2 * a + c + d)


@pytest.mark.parametrize("name", ["Mittelfranken", "Media"])
def test_a_place_named_like_a_mean_still_counts_towards_the_total(name):
    parts = np.random.default_rng(0).poisson([[50], [90], [20], [200]], (4, 10))
    rows = zip(["a", name, "c", "d", "Bayern"], [*parts, parts.sum(axis=0)], strict=True)
    assert by_year(list(rows)).total == parts.sum()

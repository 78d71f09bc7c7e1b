import gzip
import io

import numpy as np
import pandas as pd
import pytest
import pyttb
import scipy.io
import scipy.sparse
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

from ztpdist import read_counts

CLEAN = "site,taxon,n\nCôte,NA,3\nCôte,b,1200\nAlto,NA,\nAlto,c,4\nCôte,NA,2\n"
EXPECTED = xr.DataArray(
    [[np.nan, 0, 4], [5, 1200, 0]], {"site": ["Alto", "Côte"], "taxon": ["NA", "b", "c"]}
)


def read(tmp_path, content, *arguments, name="t.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_counts(tmp_path / name, *arguments, **options)


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "bom": CLEAN.encode("utf-8-sig"),
    "latin-1": CLEAN.encode("latin-1"),
    "title": "Survey by site, taxon\n\nsep=,\n" + CLEAN,
    "title on two lines": '"Survey of\nrodents",,\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "header case": CLEAN.replace("site,taxon,n", "SITE, Taxon ,N"),
    "padding": CLEAN.replace(",", " , "),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "floats": CLEAN.replace(",", ";").replace("3", "3,0"),
    "not available": CLEAN.replace("NA,\n", "NA,N/A\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header twice": CLEAN + "site,taxon,n\n",
    "total": CLEAN + "Total,,1209\n",
    "subtotals": CLEAN + "Côte,Total,1205\nAlto,Total,4\nSource: us\n",
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_tables_as_people_save_them(tmp_path, content):
    xr.testing.assert_equal(read(tmp_path, content, ["site", "taxon"], "n").to_xarray(), EXPECTED)


def test_every_kind_of_table(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=[""])
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["x"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    (tmp_path / "t.tsv.gz").write_bytes(gzip.compress(VARIANTS["tabs"].encode()))
    for source in (frame, *(tmp_path / f"t.{kind}" for kind in ("parquet", "xlsx", "tsv.gz"))):
        xr.testing.assert_equal(read_counts(source, "taxon,site", "n").to_xarray(), EXPECTED.T)
    for options in ({"wide": "taxon"}, {}):
        wide = read(
            tmp_path, "site,NA,b,c,Total\nAlto,,0,4,4\nCôte,5,1200,0,1205\n", ["site"], **options
        )
        assert np.array_equal(wide.to_numpy(), EXPECTED, equal_nan=True)


@given(
    st.lists(
        st.tuples(st.integers(-3, 12), st.sampled_from(["a", "NA", "007", 'x,"y'])), min_size=1
    )
)
def test_an_event_log_is_its_crosstab(tmp_path_factory, events):
    frame = pd.DataFrame(events, columns=["a", "b"])
    counts = read(tmp_path_factory.mktemp("log"), frame.to_csv(), "a,b").to_xarray()
    xr.testing.assert_equal(counts, xr.DataArray(pd.crosstab(frame.a, frame.b)))


def test_remarks_and_lookalike_labels_get_a_note(tmp_path):
    counts = read(tmp_path, "site,a,b,remarks\nAlto,1,2,\nALTO,3,4,rain on day 2\n", "site")
    assert counts.to_numpy().tolist() == [[3, 4], [1, 2]]
    assert "'Alto' and 'ALTO'" in counts.notes[1] and "'remarks'" in counts.notes[0]


def test_codes_keep_their_leading_zeros_far_down_a_file(tmp_path):
    counts = read(tmp_path, "a,b\n" + "007,1\n7,1\n" * 300_000, "a,b").to_xarray()
    assert counts.to_series().to_dict() == {("007", 1): 300_000, ("7", 1): 300_000}


@pytest.mark.parametrize("pairs", [10, 60_000])
def test_a_label_of_spaces_is_blank_in_a_table_of_any_length(pairs):
    frame = pd.DataFrame({"a": ["x", "y"] * pairs + [" " * 8], "b": "u"})
    counts = read_counts(frame, "a,b")
    assert (counts.values.tolist(), counts.rows_left_out) == ([pairs, pairs], 1)


def test_rows_left_out_absent_rows_and_exposure(tmp_path):
    counts = read(tmp_path, CLEAN + ",b,9\n", "site,taxon", "n", absent="unknown")
    assert (counts.rows_left_out, counts.unknown, counts.total) == (1, 3, 1209)
    assert "row 7" in counts.notes[0]

    log = "town,kind,people\nA,x,10\nA,x,10\nA,y,10\nB,x,50\n"
    counts = read(tmp_path, log, "town,kind", exposure="people")
    assert (counts.values.tolist(), counts.exposure.tolist()) == ([2, 1, 1, 0], [10, 10, 50, 50])
    with pytest.raises(ValueError, match="--absent unknown"):
        read(tmp_path, log.replace("A,y,10", "A,y,7"), "town,kind", exposure="people")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M",
        "%d %b %Y",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%S+05:00",
    ],
)
@pytest.mark.parametrize(
    ("unit", "period"), [("day", "D"), ("week", "W"), ("month", "M"), ("year", "Y")]
)
def test_dates_are_binned_as_pandas_bins_them(tmp_path, form, unit, period):
    days = pd.to_datetime(["2020-12-27", "2020-12-28", "2021-01-03", "2021-03-02"])
    text = pd.DataFrame({"when": days.strftime(form), "kind": "a"}).to_csv()
    counts = read(tmp_path, text, [f"when:{unit}", "kind"]).to_xarray()
    periods = days.to_period(period)
    expected = periods.value_counts().reindex(
        pd.period_range(periods[0], periods[-1]), fill_value=0
    )
    assert counts.values.ravel().tolist() == expected.tolist()
    assert counts.indexes["when"].tolist() == expected.index.start_time.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("4", "-4"), "row 5, column 'n': the count -4 is negative"),
        ("x\n" + CLEAN.replace("4", "4.5"), "row 6.*fractional"),
        (CLEAN.replace("4", "many"), "row 5.*'many' is not a number"),
        (CLEAN.replace("taxon", "taxa"), "no column 'taxon'.*site, taxa, n"),
        (CLEAN.replace("Alto,c", "Al,to,c"), "row 5 has more fields"),
        (CLEAN.replace(",", ";").replace("1200", "1.200"), "row 3.*--decimal"),
        ("site,taxon,n\n01/02/2020,a,1\n", "row 2.*--date-order"),
        ("site,taxon,n\n13/02/2020,a,1\n02/13/2020,a,1\n", "not a date like the others"),
        ('site\ttaxon\tn\na\t"\t1\nb\tc\t2\nb\t"\t3\n', "row 2.*quote runs over"),
        ("site,taxon,n\n", "no row"),
        ("site,taxon,n\na,,1\n", "'taxon' is empty"),
        ("", "empty"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"t.csv: .*{message}"):
        read(tmp_path, content, "site,taxon", "n")


def test_array_files_from_other_tools(tmp_path):
    array = np.random.default_rng(0).poisson(1, (4, 3, 5)).astype(float)
    array[-1, -1, -1] = 2
    sparse = pyttb.tensor(array).to_sptensor()
    pyttb.export_data(sparse, str(tmp_path / "sparse.tns"))
    pyttb.export_data(pyttb.tensor(array), str(tmp_path / "dense.txt"))
    np.savetxt(
        tmp_path / "frostt.tns.gz", np.hstack([sparse.subs + 1, sparse.vals]), "%g", header="x"
    )
    np.savetxt(tmp_path / "zero.tns", np.hstack([sparse.subs, sparse.vals]), "%g")
    np.save(tmp_path / "a.npy", array)
    scipy.io.savemat(tmp_path / "dense.mat", {"X": array, "rank": 3})
    scipy.io.savemat(
        tmp_path / "sparse.mat",
        {"X": {"subs": sparse.subs + 1.0, "vals": sparse.vals, "size": array.shape}},
    )
    zarr.create_array(tmp_path / "plain.zarr", data=array, chunks=(2, 2, 2))
    labelled = xr.DataArray(array, {"a": list("wxyz"), "b": [1, 2, 3], "c": range(5)}, name="n")
    labelled.to_netcdf(tmp_path / "a.nc")
    labelled.to_zarr(tmp_path / "labelled.zarr", zarr_format=2)
    for path in tmp_path.iterdir():
        assert np.array_equal(read_counts(path).to_numpy(), array), path.name
    for name in ("a.nc", "labelled.zarr"):
        xr.testing.assert_equal(
            read_counts(tmp_path / name, "c,a,b").to_xarray(), labelled.transpose("c", "a", "b")
        )


def test_a_10x_folder_keeps_its_labels(tmp_path):
    scipy.io.mmwrite(tmp_path / "matrix.mtx", scipy.sparse.coo_array([[1, 0, 2], [0, 3, 0]]))
    (tmp_path / "features.tsv.gz").write_bytes(gzip.compress(b"E1\tNA\tGene\nE2\tNA\tGene\n"))
    (tmp_path / "barcodes.tsv").write_text("A-1\nC-1\nG-1\n")
    assert read_counts(tmp_path).to_xarray().sel(gene="NA (2)", cell="C-1") == 3


def test_the_index_base_is_never_guessed(tmp_path):
    text = "sptensor\n2\n3 3\n2\n1 1 4\n2 1 5\n"
    with pytest.raises(ValueError, match="--index-base"):
        read(tmp_path, text, name="t.tns")
    assert read(tmp_path, text, name="t.tns", index_base=0).to_numpy()[2, 1] == 5
    with pytest.raises(ValueError, match=r"line 6.*negative"):
        read(tmp_path, text.replace("5", "-5"), name="t.tns", index_base=1)
    with pytest.raises(ValueError, match="promises 2 cells"):
        read(tmp_path, text.removesuffix("2 1 5\n"), name="t.tns")


@pytest.mark.parametrize(
    ("name", "options", "shape", "nonzeros"),
    [
        ("portal_surveys.csv", {"modes": "plot_id,species_id,year"}, (24, 48, 26), 4487),
        (
            "us_contagious_diseases.csv",
            {"modes": "disease,state,year", "count": "count"},
            (7, 51, 84),
            13844,
        ),
        ("montreal_bikes_2012.csv", {"modes": "date", "wide": "counter"}, (310, 9), 2096),
        ("pbmc_10x", {}, (240, 80), 4814),
        ("formats/splatt_med.tns.gz", {}, (2425, 10816, 29567), 100_000),
        ("formats/splatt_small.tns", {}, (2, 3, 2), 6),
        ("formats/splatt_small4_zeroidx.tns", {}, (3, 3, 4, 3), 8),
        ("formats/pyttb_sptensor.tns", {}, (5, 4, 3), 18),
        ("formats/pyttb_sptensor_0_based.tns", {}, (5, 4, 3), 18),
        ("formats/genten_C_sptensor.txt", {}, (4, 3, 2), 5),
        ("formats/sparten_10x10x10.txt", {}, (10, 10, 10), 892),
    ],
)
def test_published_files(shared_data, name, options, shape, nonzeros):
    counts = read_counts(shared_data / name, **options)
    assert (counts.shape, counts.nonzeros) == (shape, nonzeros)


def test_likely_mistakes_are_noted_or_refused(tmp_path):
    assert "--count n" in read(tmp_path, CLEAN, "site,taxon").notes[0]
    assert "totalling 4" in read(tmp_path, CLEAN + "Alto,c,\n", "site,taxon", "n").notes[0]
    assert read(tmp_path, "doc,word,n\na,total,2\na,the,9\n", "doc,word", "n").total == 11
    with pytest.raises(ValueError, match="'year' would be read as counts"):
        read(tmp_path, "s,year,p\na,2020,3\n", "s")
    with pytest.raises(ValueError, match="--date-order"):
        read(tmp_path, "d,s\n21-01-15,a\n22-03-05,a\n", "d:day,s")
    with pytest.raises(ValueError, match="which week"):
        read(tmp_path, "d,s\n2020-01,a\n2020-02,a\n", "d:week,s")

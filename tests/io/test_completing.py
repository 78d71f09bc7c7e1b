"""A completed table is the user's own, changed only where a cell was filled."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ztpdist import read_counts
from ztpdist.data.blanks import Blanks
from ztpdist.io.completing import Corrections, completed_table, whole_counts


def corrections(counts, amount, chosen=None):
    """By default, of every cell that is zero or unknown, and can occur."""
    counted = Blanks.of(counts.to_numpy(), counts.partial).counted
    chosen = ~(counts.to_numpy() > 0) if chosen is None else chosen
    if counts.structural is not None:
        chosen[*counts.structural.coords] = False
    cells = np.array(np.nonzero(chosen))
    amounts, reasons = (np.full(cells.shape[1], value) for value in (amount, "lost"))
    return Corrections(counts.labels, counted, cells, amounts, reasons)


def complete(source, amount=7, chosen=None, **options):
    made = corrections(read_counts(source, **options), amount, chosen)
    return completed_table(source, made, **options)


@pytest.fixture
def text(tmp_path):
    def completed_text(content, **options):
        (tmp_path / "t.csv").write_text(content)
        done = complete(tmp_path / "t.csv", **options).drop(columns="correction")
        return done.to_csv(index=False, lineterminator="\n")

    return completed_text


def test_a_long_table_keeps_its_rows_and_gains_the_absent_ones(text):
    rows = (
        'id,site,day,n,filled\n007,B,13/01/2020,"1,200",x\n8,A,14/01/2020,0,\n9,A,13/01/2020,NA,\n'
    )
    assert text(rows, modes="site,day", count="n") == (
        "id,site,day,n,filled,filled_\n"
        "007,B,13/01/2020,1200,x,False\n"
        "8,A,14/01/2020,7,,True\n"
        "9,A,13/01/2020,7,,True\n"
        ",B,14/01/2020,7,,True\n"
    )


def test_a_wide_table_lists_the_headers_filled(text):
    rows = "day,lat,b,a,Total\n2020-01-03,-1.50,0,,0\n2020-01-01,2.0,4.0,5,9\n"
    assert text(rows, modes="day:day", wide="site", ignore="lat") == (
        "day,lat,b,a,Total,filled\n"
        "2020-01-03,-1.50,7,7,0,b; a\n"
        "2020-01-01,2.0,4.0,5,9,\n"
        "2020-01-02,,7,7,,b; a\n"
    )


def test_rows_of_one_cell_share_what_it_lacks(text):
    rows = ["A,2020-01-05,0", "A,2020-01-06,0", "B,2020-01-05,2", "B,2020-01-06,", "B,2020-01-07,0"]
    done = text("\n".join(["site,day,n", *rows]), modes="site,day:month", count="n").split()
    assert [row.split(",", 2)[2] for row in done[1:]] == [
        *("4,True", "3,True"),
        *("2,False", "5,True", "0,False"),
    ]


def test_rows_not_asked_for_are_untouched(text):
    rows = "a,b,sex,n\nx,u,F,1\ny,v,F,2\nx,v,F,3\nx,u,M,0\n"
    done = text(rows, modes="a,b", count="n", where="sex=F").split()
    assert done[-2:] == ["x,u,M,0,False", "y,u,F,7,True"]


def test_cells_that_cannot_occur_get_no_row(text):
    rows = "date,year,n\n2019-12-31,2019,0\n2020-01-01,2020,3\n"
    assert len(text(rows, modes="date,year", count="n").split()) == 3


def test_logs_and_arrays_become_long_tables(text, tmp_path):
    assert text("a,count\nx,u\nx,u\nx,v\ny,v\n", modes="a,count") == (
        "a,count,count_,filled\nx,u,2,False\nx,v,1,False\ny,u,7,True\ny,v,1,False\n"
    )
    np.save(tmp_path / "a.npy", [[1, 0], [2, 3]])
    assert complete(tmp_path / "a.npy")["count"].tolist() == [1, 7, 2, 3]


def test_frames_and_workbooks_keep_their_types(tmp_path):
    days = pd.to_datetime(["2020-01-01", "2020-01-03"])
    frame = pd.DataFrame({"day": days, 2020: np.array([0, 5], "u1"), 2021: [2.0, np.nan]})
    before = frame.copy()
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for source in (tmp_path / "t.xlsx", frame):
        done = complete(source, 300, modes="day:day", wide="year")
        assert done.iloc[:, 1:3].to_numpy().tolist() == [[300, 2], [5, 300], [300, 300]]
        assert pd.Timestamp(done.day[2]) == pd.Timestamp("2020-01-02")
    assert list(done) == ["day", 2020, 2021, "filled", "correction"] and frame.equals(before)


def test_counts_from_another_table_are_refused():
    frame = pd.DataFrame({"a": ["x", "y"], "b": "u", "n": [1, 2]})
    other = read_counts(frame.assign(n=3), "a,b", "n")
    with pytest.raises(ValueError, match="not what it gives"):
        completed_table(frame, corrections(other, 1), modes="a,b", count="n")


def test_a_replaced_bin_keeps_the_proportions_of_its_rows():
    frame = pd.DataFrame({"a": list("xxy"), "b": "u", "age": [1, 2, 1], "n": [10, 30, 5]})
    done = complete(frame, 100, np.array([[True], [False]]), modes="a,b", count="n")
    assert done.n.tolist() == [25, 75, 5]
    assert done.correction.tolist() == ["lost, was 10", "lost, was 30", ""]


@given(st.lists(st.floats(0, 1e9), min_size=1))
def test_whole_counts_keep_the_sum_of_every_run(amounts):
    errors = whole_counts(np.array(amounts)) - amounts
    assert np.abs(errors).max() < 1 + 1e-9
    assert np.ptp(np.r_[0, errors.cumsum()]) < 1 + 1e-6

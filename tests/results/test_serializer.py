"""Whatever a tagged class holds comes back as it was, through both kinds of store."""

import json
from dataclasses import dataclass, fields
from datetime import date
from decimal import Decimal

import numcodecs
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import ztpdist
from ztpdist.model.likelihoods import LIKELIHOODS
from ztpdist.results.packed import pack, unpack
from ztpdist.results.serializer import Unstorable, decode, encode
from ztpdist.results.store import write_model
from ztpdist.tags import stored_as


@stored_as("test.holder")
@dataclass(frozen=True, eq=False, kw_only=True)
class Holder(ztpdist.Fit):
    held: object


@pytest.fixture(scope="module")
def fit():
    return ztpdist.fit(ztpdist.simulate((5, 4), rank=1, alpha=9).counts, 1, "poisson")


@pytest.fixture(params=["zarr", "bytes"])
def through_store(request, fit, tmp_path):
    def there_and_back(value):
        holder = Holder(**{f.name: getattr(fit, f.name) for f in fields(fit)}, held=value)
        if request.param == "bytes":
            return unpack(pack(holder)).held
        write_model(tmp_path / "model.zarr", holder)
        return ztpdist.load_fit(tmp_path).held

    return there_and_back


def again(value):
    tree, named = encode(value)
    return decode(json.loads(json.dumps(tree)), named)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.dates()


@given(
    st.recursive(
        SCALARS,
        lambda inner: (
            st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(SCALARS, inner, max_size=3)
        ),
    )
)
def test_plain_values_keep_their_types(value):
    assert repr(again(value)) == repr(value)


@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes(endianness="<"),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_arrays_keep_their_values(array):
    np.testing.assert_array_equal(back := again(array), array)
    assert (back.dtype.str[1:], back.shape) == (array.dtype.str[1:], array.shape)


def test_stores_keep_arrays(through_store):
    held = [
        np.array(3.0),
        np.zeros((0, 3), np.int32),
        np.array([[True, False]]).T,
        np.array([-np.nan, np.inf, 0], np.float32),
        np.full(3, -np.nan),
        np.broadcast_to(np.uint8(0), (5, 4)),
        np.array(["1066-10-14", "NaT"], "datetime64[D]"),
        np.array(["a", "é\0", 1, None, (2024, "May"), date(2020, 1, 1)], object),
    ]
    for back, array in zip(through_store(held), held, strict=True):
        np.testing.assert_array_equal(back, array, strict=True)


def test_stores_keep_tables(through_store):
    table = pd.DataFrame(
        {
            "text": ["a", None],
            "objects": pd.Series(["a", "b"], dtype=object),
            "mixed": [pd.Timestamp("2020-01-01"), (1, "x")],
            "kind": pd.Categorical(["low", None], ["low", "high"], ordered=True),
            "whole": pd.array([1, None], "Int64"),
            "flag": pd.array([None, True], "boolean"),
            "time": np.array(["1500-01-01", "NaT"], "datetime64[s]"),
            "zoned": pd.date_range("2020-03-29", periods=2, tz="Europe/Berlin"),
            "span": pd.to_timedelta([1, 2], "h"),
            "month": pd.period_range("2020-01", periods=2, freq="M"),
            7: [0.5, np.nan],
        }
    )
    held = [table, table.iloc[:0], table.set_index(["kind", "time"]), table[[7, 7]], table[[]]]
    *tables, series = through_store([*held, table.whole])
    for back, original in zip(tables, held, strict=True):
        pd.testing.assert_frame_equal(back, original)
    pd.testing.assert_series_equal(series, table.whole)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_every_likelihood_has_its_tags(name):
    assert again(LIKELIHOODS[name]) == LIKELIHOODS[name]


def test_only_tagged_classes_are_stored_or_made(fit):
    with pytest.raises(Unstorable, match=r"fit\.1 is a Decimal"):
        encode([1, Decimal(1)])
    assert again(np.array([Decimal("1.5")])).tolist() == ["1.5"]
    with pytest.raises(ValueError, match="does not know"):
        decode({"@pathlib:Path": {}}, {})
    with pytest.raises(TypeError, match="share the tag"):
        stored_as("fit")(Decimal)
    assert b"ztpdist." not in pack(fit)


def test_dates_before_1678_come_back(tmp_path):
    days = np.datetime64("1665-06-01", "s") + np.arange(6) * np.timedelta64(7, "D")
    burials = xr.DataArray(np.arange(18).reshape(3, 6), {"parish": [*"abc"], "day": days})
    ztpdist.save_fit(ztpdist.fit(burials, 1, "poisson"), tmp_path)
    np.testing.assert_array_equal(ztpdist.load_fit(tmp_path).rates().day, days)


def test_a_saved_fit_that_names_the_pickle_codec_is_refused(fit, tmp_path):
    write_model(store := tmp_path / "model.zarr", fit)
    metadata = json.loads((store / ".zmetadata").read_text())
    metadata["metadata"]["weights/.zarray"]["filters"] = [numcodecs.Pickle().get_config()]
    (store / ".zmetadata").write_text(json.dumps(metadata))
    with pytest.raises(ValueError, match="pickle codec"):
        ztpdist.load_fit(tmp_path)

"""A fit as bytes, as a study keeps it: a checksum, a line of JSON, and the arrays that it lists.

The counts are left out, since the study can draw them again.
"""

import json
import math
import zlib
from collections.abc import Callable

import numpy as np

from ztpdist.data.chunked import ChunkedCounts
from ztpdist.data.counts import Counts
from ztpdist.io.writing import FORMAT_KEY, check_format
from ztpdist.results.estimate import Estimate
from ztpdist.results.serializer import FORMAT, decode, encode

MOST_BYTES = 2**27 + 2**20
"""A larger fit, which is dense rates of over 2^24 cells, is not stored."""


def pack(fit: Estimate) -> bytes | None:
    tree, arrays = encode(fit, left_out=getattr(fit, "source", None))
    if sum(array.nbytes for array in arrays.values()) > MOST_BYTES:
        return None
    layout = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    line = json.dumps({FORMAT_KEY: FORMAT, "fit": tree, "arrays": layout}, separators=(",", ":"))
    body = b"".join([line.encode(), b"\n", *(array.tobytes() for array in arrays.values())])
    return zlib.crc32(body).to_bytes(4) + body


def is_intact(packed: bytes | None) -> bool:
    return isinstance(packed, bytes) and packed[:4] == zlib.crc32(packed[4:]).to_bytes(4)


def unpack(
    packed: bytes, counts: Callable[[], Counts | ChunkedCounts | None] = lambda: None
) -> Estimate:
    """`counts` gives those that were fitted. It is called only for a fit that holds them."""
    if not is_intact(packed):
        raise ValueError("The stored fit is damaged.")
    line, _, data = packed[4:].partition(b"\n")
    header, start = json.loads(line), 0
    check_format("The stored fit", header.get(FORMAT_KEY, 2), FORMAT)

    def next_array(dtype: str, shape: list[int]) -> np.ndarray:
        nonlocal start
        array = np.frombuffer(data, dtype, math.prod(shape), start)
        start += array.nbytes
        return array.reshape(shape).copy()

    try:
        if FORMAT_KEY not in header:
            from ztpdist.results.migrations.packed_fits import migrate

            return migrate(header, next_array, counts)
        arrays = {name: next_array(*layout) for name, layout in header["arrays"].items()}
        return decode(header["fit"], arrays, counts)
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"The stored fit cannot be read: {error}.") from error

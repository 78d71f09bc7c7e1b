"""Recovering the cells that a damaged store of records still holds."""

import itertools
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from ztpdist.io.writing import replacing
from ztpdist.study.store.database import (
    FAILED,
    CellDatabase,
    CellRecord,
    DamagedDatabase,
    open_database,
)

# A place in the table is one number: its key, and then this many bits for its replicate.
_REPLICATE_BITS = 32
_END = 2 ** (128 + _REPLICATE_BITS)
_UNREADABLE = (sqlite3.DatabaseError, ValueError, TypeError, AttributeError, MemoryError)


def repair(path: Path) -> str:
    """Replace a damaged store by what is readable of it, and say so. A sound one is left alone."""
    with suppress(DamagedDatabase), open_database(path) as records:
        if records.is_sound():
            return ""
    names = (path.with_name(f"{path.name}.damaged-{n}") for n in itertools.count(1))
    aside, kept = next(name for name in names if not name.exists()), 0
    with replacing(path) as draft:
        with closing(sqlite3.connect(path)) as db, open_database(draft, write=True) as sound:
            db.execute("PRAGMA writable_schema = ON")  # Else a short file is refused whole.
            found = _readable(CellDatabase(db))
            while some := list(itertools.islice(found, 1000)):
                sound.save(some)
                kept += len(some)
            with suppress(*_UNREADABLE):  # A run draws again any that are lost.
                sound.save_masks(CellDatabase(db).masks())
        os.rename(path, aside)
    return f"{path} was damaged, and is now {aside.name}. {kept:,} of its cells were recovered."


def _readable(records: CellDatabase) -> Iterator[CellRecord]:
    versions: dict[str, str] = {}
    with suppress(*_UNREADABLE):
        versions = records.versions()
    for record in _cells(records):
        record = record._replace(versions=versions.get(record.measured().get("versions", ""), ""))
        with suppress(*_UNREADABLE):
            record = record._replace(fit=records.fit(record.key, record.replicate))
        yield record


def _cells(records: CellDatabase) -> Iterator[CellRecord]:
    """Reads up to each gap, leaps ever further until it is past, then reads back to the gap."""
    last, leap = -1, 0
    while last + leap < _END:
        reached, landing = last, last + leap
        for place, record in _scan(records, landing, forwards=True):
            if reached == last and leap:
                behind = _scan(records, place, forwards=False)
                yield from (r for _, r in itertools.takewhile(lambda at: at[0] > last, behind))  # noqa: B023
            reached = place
            yield record
        if reached > last:
            last, leap = reached, 1
        else:  # Gently, and more so near the end, so as not to leap over what lies between gaps.
            leap += min(leap // 8, (_END - landing) // 16) + 1


def _scan(records: CellDatabase, start: int, forwards: bool) -> Iterator[tuple[int, CellRecord]]:
    """Records with their places, for as long as they are whole and in order."""
    key, replicate = divmod(start, 2**_REPLICATE_BITS)
    with suppress(*_UNREADABLE):
        for record in records.beyond(f"{key:032x}", replicate, forwards):
            place = (int(record.key, 16) << _REPLICATE_BITS) + record.replicate
            if not _is_whole(record) or place == start or (place > start) != forwards:
                return
            yield (start := place), record


def _is_whole(record: CellRecord) -> bool:
    return bool(
        re.fullmatch(r"[0-9a-f]{32}", record.key)
        and 0 <= record.replicate < 2**_REPLICATE_BITS
        and record.status.isprintable()
        and isinstance(record.reason, str)
        and isinstance(record.measured(), dict)
        and (record.status == FAILED) != isinstance(record.seconds, float)
    )

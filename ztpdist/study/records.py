"""Every finished cell, in one SQLite file with one writer. A commit survives a crash."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ztpdist.data.files.writing import check_format

FORMAT = 1
FAILED, PENDING = "failed", "pending"

_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS cells (
    key TEXT, replicate INTEGER, status TEXT, reason TEXT, seconds REAL, measures TEXT,
    PRIMARY KEY (key, replicate)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Record(NamedTuple):
    key: str
    replicate: int
    status: str
    reason: str
    seconds: float | None
    measures: str

    @classmethod
    def failure(cls, key: str, replicate: int, reason: str) -> Record:
        return cls(key, replicate, FAILED, reason, None, "{}")

    def measured(self) -> dict[str, float]:
        return json.loads(self.measures)


class Records:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def save(self, records: Iterable[Record]) -> None:
        with self._connection:
            self._connection.executemany("REPLACE INTO cells VALUES (?, ?, ?, ?, ?, ?)", records)

    def of(self, key: str, replicates: int) -> Iterator[Record]:
        query = "SELECT * FROM cells WHERE key = ? AND replicate < ?"
        return map(Record._make, self._connection.execute(query, (key, replicates)))

    def outcomes(self) -> dict[str, dict[int, float | None]]:
        """For each key and replicate, the seconds taken, or None for a failure."""
        found: dict[str, dict[int, float | None]] = defaultdict(dict)
        for key, replicate, seconds in self._connection.execute(
            "SELECT key, replicate, seconds FROM cells"
        ):
            found[key][replicate] = seconds
        return found


@contextmanager
def open_records(path: Path, write: bool = False) -> Iterator[Records]:
    """A store that does not exist yet reads as empty."""
    try:
        with closing(sqlite3.connect(path if write or path.exists() else ":memory:", 120)) as db:
            (found,) = db.execute("PRAGMA user_version").fetchone()
            check_format(path, found, FORMAT)
            if not found:
                db.executescript(_SCHEMA)
            yield Records(db)
    except sqlite3.DatabaseError as error:
        raise OSError(f"{path}: {error}.") from None

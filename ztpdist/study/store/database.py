"""Every finished cell, in one SQLite file with one writer. A commit survives a crash."""

import json
import math
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ztpdist.io.writing import check_format
from ztpdist.model.samplings import seed_for
from ztpdist.study.metrics import Score

FORMAT = 3
FAILED, PENDING, NOT_ASKED = "failed", "pending", "not_asked"
RETURNED = "returned"
"""Among a cell's measures, the numbers that a user's estimator returned."""

# Format 2 added `fits` and `versions`, whose row a cell's measures name. Format 3 added `masks`.
_TABLES = {
    "cells": """(
        key TEXT, replicate INTEGER, status TEXT, reason TEXT, seconds REAL, measures TEXT,
        PRIMARY KEY (key, replicate)
    ) WITHOUT ROWID""",
    "fits": "(key TEXT, replicate INTEGER, fit BLOB, PRIMARY KEY (key, replicate))",
    "versions": "(id TEXT PRIMARY KEY, versions TEXT)",
    "masks": "(problem TEXT, replicate INTEGER, bits BLOB, PRIMARY KEY (problem, replicate))",
}
_SAVE_MASK = "REPLACE INTO masks VALUES (?, ?, ?)"
# Readers wait while a commit is under way. A write-ahead log would spare them that, but it does not
# work on the network file systems of clusters.
PATIENCE_SECONDS = 120.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DamagedDatabase(OSError):
    pass


class BusyDatabase(OSError):
    pass


class StoredMask(NamedTuple):
    problem: str
    replicate: int
    bits: bytes


class CellRecord(NamedTuple):
    """A row of `cells`, and then what is saved with it but read only on request."""

    key: str
    replicate: int
    status: str
    reason: str
    seconds: float | None
    measures: str
    fit: bytes | None = None
    versions: str = ""
    mask: StoredMask | None = None

    @classmethod
    def failure(cls, key: str, replicate: int, reason: str) -> CellRecord:
        return cls(key, replicate, FAILED, reason, None, "{}")

    def measured(self) -> dict[str, Any]:
        return json.loads(self.measures)

    def scores(self) -> dict[str, Score]:
        """The relative error, and the values of the metrics that were asked for."""
        measured = self.measured().items()
        return {k: v for k, v in measured if k == "relative_error" or ("@" in k and k[-1] != "!")}

    def number(self, key: str) -> float:
        """What is stored under a key, or NaN. Of several values, the one named as the metric."""
        value = by_name(key, self.measured().get(key)).get(key.partition("@")[0])
        return math.nan if value is None else value

    def lacks(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if f'"{key}": ' not in self.measures]

    def with_scores(self, scores: Mapping[str, Score | str]) -> CellRecord:
        """Text in place of a score says why its metric failed."""
        measured = self.measured()
        for key, score in scores.items():
            measured.pop(f"{key}!", None)
            measured[f"{key}!" if isinstance(score, str) else key] = score
        return self._replace(measures=json.dumps(measured))

    def outcome(self, keys: Iterable[str]) -> tuple[str, str]:
        """Its status and reason, for a study that wants these scores too."""
        if self.status == FAILED or not (lacking := self.lacks(keys)):
            return self.status, self.reason
        measured = self.measured()
        reasons = [measured[f"{key}!"] for key in lacking if f"{key}!" in measured]
        return (FAILED, " ".join(reasons)) if reasons else (PENDING, "")


def by_name(key: str, score: Score) -> Mapping[str, float | None]:
    """The values that are stored under a key. A single one has the name of its metric."""
    return score if isinstance(score, Mapping) else {key.partition("@")[0]: score}


@cache
def versions_id(versions: str) -> str:
    return f"{seed_for(versions):032x}"[:12]


class CellDatabase:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def save(self, records: Iterable[CellRecord]) -> None:
        records = list(records)
        fits = [(r.key, r.replicate, r.fit) for r in records if r.fit is not None]
        versions = [(versions_id(text), text) for text in {r.versions for r in records} if text]
        with self._db:
            self._db.executemany(
                "REPLACE INTO cells VALUES (?, ?, ?, ?, ?, ?)", [r[:6] for r in records]
            )
            self._db.executemany("REPLACE INTO fits VALUES (?, ?, ?)", fits)
            self._db.executemany("INSERT OR IGNORE INTO versions VALUES (?, ?)", versions)
            self._db.executemany(_SAVE_MASK, {r.mask for r in records if r.mask})

    def save_masks(self, masks: Iterable[StoredMask]) -> None:
        with self._db:
            self._db.executemany(_SAVE_MASK, masks)

    def masks(self) -> Iterator[StoredMask]:
        return map(StoredMask._make, self._db.execute("SELECT * FROM masks"))

    def mask(self, problem: str, replicate: int) -> bytes | None:
        query = "SELECT bits FROM masks WHERE problem = ? AND replicate = ?"
        return (self._db.execute(query, (problem, replicate)).fetchone() or [None])[0]

    def has_mask(self, problem: str, replicate: int) -> bool:
        query = "SELECT 1 FROM masks WHERE problem = ? AND replicate = ?"
        return self._db.execute(query, (problem, replicate)).fetchone() is not None

    def __iter__(self) -> Iterator[CellRecord]:
        return self._select("")

    def of(self, key: str, replicates: int) -> Iterator[CellRecord]:
        return self._select("WHERE key = ? AND replicate < ?", key, replicates)

    def one(self, key: str, replicate: int) -> CellRecord | None:
        return next(self._select("WHERE key = ? AND replicate = ?", key, replicate), None)

    def beyond(self, key: str, replicate: int, forwards: bool) -> Iterator[CellRecord]:
        """The records on one side of a place, nearest first."""
        side, order = (">", "ASC") if forwards else ("<", "DESC")
        clause = f"WHERE (key, replicate) {side} (?, ?) ORDER BY key {order}, replicate {order}"
        return self._select(clause, key, replicate)

    def count(self, key: str, replicates: int) -> int:
        query = "SELECT count(*) FROM cells WHERE key = ? AND replicate < ?"
        return self._db.execute(query, (key, replicates)).fetchone()[0]

    def fit(self, key: str, replicate: int) -> bytes | None:
        query = "SELECT fit FROM fits WHERE key = ? AND replicate = ?"
        return (self._db.execute(query, (key, replicate)).fetchone() or [None])[0]

    def has_fit(self, key: str, replicate: int) -> bool:
        query = "SELECT 1 FROM fits WHERE key = ? AND replicate = ?"
        return self._db.execute(query, (key, replicate)).fetchone() is not None

    def versions(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT id, versions FROM versions"))

    def digest(self) -> str:
        """Changes when any cell is added, refitted or scored again."""
        sums = "count(*), count(seconds), total(seconds), total(length(reason || measures))"
        return repr(self._db.execute(f"SELECT {sums} FROM cells").fetchone())

    def is_sound(self) -> bool:
        return self._db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)

    def _select(self, clause: str, *values: object) -> Iterator[CellRecord]:
        return (
            CellRecord(*row) for row in self._db.execute(f"SELECT * FROM cells {clause}", values)
        )


@contextmanager
def open_database(
    path: Path, write: bool = False, patience: float = PATIENCE_SECONDS
) -> Iterator[CellDatabase]:
    """A store that does not exist yet reads as empty. An older one is upgraded only to write."""
    target = path if write or path.exists() else ":memory:"
    try:
        with closing(sqlite3.connect(target, timeout=patience)) as db:
            (found,) = db.execute("PRAGMA user_version").fetchone()
            check_format(path, found, FORMAT)
            present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            kind = "TABLE" if write else "TEMP TABLE"
            lacking = [f"CREATE {kind} {n} {t};" for n, t in _TABLES.items() if n not in present]
            if lacking or (write and found < FORMAT):
                upgrade = f"PRAGMA user_version = {FORMAT};" if write else ""
                db.executescript(f"BEGIN; {''.join(lacking)} {upgrade} COMMIT;")
            yield CellDatabase(db)
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise BusyDatabase(
                f"Another program is writing or holding {path}. Let it finish, or close it."
            ) from None
        if code in _DAMAGE:
            raise DamagedDatabase(
                f"{path} is damaged. `ztpdist run` keeps what can be read of it, and fits the rest."
            ) from None
        raise OSError(f"{path}: {error}.") from None

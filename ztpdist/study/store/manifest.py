"""What the published results were made from. It, and no file's time, says if they are current."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ztpdist.io.writing import write_text
from ztpdist.study.config.cells import Study
from ztpdist.study.store.database import DamagedDatabase, open_database
from ztpdist.study.store.output import Output


@dataclass(frozen=True)
class Manifest:
    """Digests of the study and of its records, and each published file's checksum.

    `run` names the run that went on to write the report, once one has.
    """

    study: str = ""
    records: str = ""
    files: dict[str, str] = field(default_factory=dict)
    run: str = ""

    @classmethod
    def read(cls, output: Output) -> Manifest:
        try:
            return cls(**json.loads((output.state / "stamp.json").read_bytes()))
        except OSError, ValueError, TypeError:
            return cls()

    def write(self, output: Output, published: Iterable[Path]) -> None:
        files = self.files | {
            file.relative_to(output.folder).as_posix(): _checksum(file)
            for path in published
            for file in (path, *path.rglob("*"))
            if file.is_file()
        }
        write_text(output.state / "stamp.json", json.dumps(asdict(replace(self, files=files))))

    def is_current(self, study: Study) -> bool:
        output = Output(study.output)
        try:
            with open_database(output.database) as records:
                same = self.study == study.digest and self.records == records.digest()
        except DamagedDatabase:
            return False
        return same and self.finds_intact(output, output.folder)

    def finds_intact(self, output: Output, under: Path) -> bool:
        files = ((output.folder / name, checksum) for name, checksum in self.files.items())
        return all(
            path.is_file() and _checksum(path) == checksum
            for path, checksum in files
            if path.is_relative_to(under)
        )


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

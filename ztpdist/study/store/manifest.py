"""What the published results were made from. It, and no file's time, says if they are current."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ztpdist.io.writing import write_text
from ztpdist.plugins.files import checksum
from ztpdist.study.config.study import Study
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
        """With the checksums of what is now at these paths in place of any from before."""
        paths = list(published)
        names = tuple(f"{path.relative_to(output.folder).as_posix()}/" for path in paths)
        files = {name: c for name, c in self.files.items() if not f"{name}/".startswith(names)} | {
            file.relative_to(output.folder).as_posix(): checksum(file)
            for path in paths
            for file in (path, *path.rglob("*"))
            if file.is_file()
        }
        write_text(output.state / "stamp.json", json.dumps(asdict(replace(self, files=files))))

    def files_in(self, folder: Path) -> dict[str, str]:
        """The checksums of those in one of the output's own folders."""
        return {name: c for name, c in self.files.items() if name.startswith(f"{folder.name}/")}

    def is_current(self, study: Study) -> bool:
        output = Output(study.output)
        try:
            with open_database(output.database) as records:
                same = self.study == study.digest and self.records == records.digest()
        except DamagedDatabase:
            return False
        return same and self.finds_intact(output, output.folder)

    def finds_intact(self, output: Output, under: Path) -> bool:
        files = ((output.folder / name, expected) for name, expected in self.files.items())
        return all(
            path.is_file() and checksum(path) == expected
            for path, expected in files
            if path.is_relative_to(under)
        )

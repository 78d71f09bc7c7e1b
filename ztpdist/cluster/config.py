"""The `cluster` section of a study file."""

from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from ztpdist.schema import Natural, Number, Section, Whole, as_list, choice, matching

Word = Annotated[str, matching(r"\w[\w.,:@+/-]*", "one plain word")]
Line = Annotated[str, matching(r"[^\r\n]*", "a single line")]
Lines = Annotated[tuple[Line, ...], BeforeValidator(as_list)]
AMOUNT = r"(?i:\d+(\.\d+)? ?[kmgt](i?b)?)"
Memory = Annotated[str, matching(AMOUNT, "an amount such as 4G")]
Walltime = Annotated[str, matching(r"(\d+-)?\d+(:\d+){0,2}", "a SLURM time such as 1:30:00")]


def in_bytes(amount: str) -> int:
    """As SLURM reads it: G and GB are 2^30 bytes, and a bare number is megabytes."""
    number = amount.lower().rstrip("kmgtib ")
    unit = amount[len(number) :].strip().lower()[:1] or "m"
    return int(float(number) * 1024 ** (1 + "kmgt".index(unit)))


class ClusterConfig(Section):
    kind: Annotated[str, choice("kind", ("local", "slurm", "address"))] = "local"
    memory: Memory | None = None
    memory_request: Annotated[str, choice("memory_request", ("per_job", "per_cpu", "none"))] = (
        "per_job"
    )
    spread_above: Whole | None = None
    address: Annotated[str, matching(r"\S+:\d+", "an address such as tcp://host:8786")] | None = (
        None
    )
    queue: Word | None = None
    account: Word | None = None
    jobs: Whole = 1
    cores: Whole = 1
    walltime: Walltime = "01:00:00"
    interface: Word | None = None
    host: Word | None = None
    directives: Lines = ()
    prologue: Lines = ()
    max_replacements: Natural | None = None
    wait_minutes: Annotated[Number, Field(gt=0)] | None = None
    dashboard: Annotated[str, matching(r"[\w.-]*:\d+", "an address such as host:8787")] | None = (
        None
    )

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> ClusterConfig:
        given = self.model_fields_set - {"kind", "spread_above"}
        allowed = {
            "local": {"memory", "dashboard"},
            "address": {"address", "wait_minutes"},
            "slurm": given - {"address"},
        }[self.kind]
        if stray := sorted(given - allowed):
            raise ValueError(f"{stray[0]} does not apply to a cluster of kind {self.kind}.")
        if self.kind == "address" and self.address is None:
            raise ValueError("A cluster of kind address needs the scheduler's address.")
        if self.memory and in_bytes(self.memory) < 2**20 * self.cores:
            raise ValueError(f"memory: no worker can run in {self.memory}.")
        if self.host and self.interface:
            raise ValueError("Give host or interface, not both.")
        return self

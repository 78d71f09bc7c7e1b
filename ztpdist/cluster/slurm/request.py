"""What a study's worker job asks of SLURM."""

import math
import os
import re
import shlex
import sys

from ztpdist.cluster.config import AMOUNT, ClusterConfig, in_bytes

_DEFAULT_BYTES_PER_CORE = 2 * 2**30
_OVERRULED = (
    *("SBATCH_TIMELIMIT", "SBATCH_MEM_PER_", "SBATCH_WAIT", "SBATCH_ARRAY_INX", "SBATCH_ERROR"),
    *("SLURM_MEM_PER_", "SLURM_CPU_BIND"),  # These describe the driver's own job, if it is one.
)


class JobRequest:
    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        self._directives = [line.removeprefix("#SBATCH").strip() for line in config.directives]

    @property
    def bytes_per_worker(self) -> int:
        config = self._config
        if config.memory:
            return in_bytes(config.memory) // config.cores
        for option, workers in (("--mem-per-cpu", 1), ("--mem", config.cores)):
            if re.fullmatch(AMOUNT + r"|\d+", amount := self._directed(option) or ""):
                return in_bytes(amount) // workers or _DEFAULT_BYTES_PER_CORE
        return _DEFAULT_BYTES_PER_CORE

    @property
    def job_options(self) -> dict[str, object]:
        """For dask-jobqueue, whose own --mem is rounded up to gigabytes and cannot be per CPU."""
        config = self._config
        return {
            "queue": config.queue,
            "account": config.account,
            "cores": config.cores,
            "processes": config.cores,
            "memory": f"{self.bytes_per_worker * config.cores}B",
            "walltime": config.walltime,
            "job_directives_skip": ["--mem="],
            "job_extra_directives": [*self._memory_directives(), *self._directives],
            "python": shlex.join([sys.executable, "-P"]),
        }

    @property
    def environment(self) -> dict[str, str]:
        """For sbatch, which prefers its variables to the script. The study's values must win."""
        config = self._config
        named = {"SBATCH_PARTITION": config.queue, "SBATCH_ACCOUNT": config.account}
        return {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith(_OVERRULED) or named.get(name))
        }

    @property
    def clusters(self) -> list[str]:
        """Those that the job may be sent to, if it names any."""
        variables = (os.environ.get(name) for name in ("SBATCH_CLUSTERS", "SLURM_CLUSTERS"))
        named = next(filter(None, variables), None) or self._directed("--clusters?|-M") or ""
        return [name for name in re.findall(r"[\w.-]+", named) if name != "all"]

    def _memory_directives(self) -> list[str]:
        config = self._config
        if config.memory_request == "none" or self._directed("--mem(?:-per-[cg]pu)?"):
            return []
        if config.memory_request == "per_cpu":
            return [f"--mem-per-cpu={math.ceil(self.bytes_per_worker / 2**20)}M"]
        return [f"--mem={math.ceil(self.bytes_per_worker * config.cores / 2**20)}M"]

    def _directed(self, option: str) -> str | None:
        """The value that the directives give an option."""
        pattern = rf"(?<!\S)(?:{option})(?:[= ]+|(?<=-M))[\"']?([^\s\"']+)"
        found = re.findall(pattern, "\n".join(self._directives))
        return found[-1] if found else None

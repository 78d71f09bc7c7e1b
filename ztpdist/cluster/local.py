"""A Dask cluster of single-threaded workers on this machine."""

import logging
from pathlib import Path

from distributed import Nanny, SpecCluster

from ztpdist.cluster.config import ClusterConfig, in_bytes
from ztpdist.cluster.security import new_key, security_from
from ztpdist.cluster.servers import PrivateScheduler, PrivateWorker


def local_cluster(config: ClusterConfig, cores: int, secrets: Path) -> SpecCluster:
    # Every account on this machine can reach loopback, so that alone protects nothing.
    security = security_from(new_key(secrets))
    listening = {"host": "127.0.0.1", "protocol": "tls", "security": security}
    scheduler = listening | {"port": 0, "dashboard_address": config.dashboard}
    worker = listening | {
        "worker_class": PrivateWorker,
        "nthreads": 1,
        # To Dask, a float is a share of the machine's memory.
        "memory_limit": in_bytes(config.memory) if config.memory else 1 / max(cores, 1),
        # Workers import from this folder. Dask's default lies in one that any account can make.
        "local_directory": str(secrets),
        "silence_logs": logging.CRITICAL,
    }
    return SpecCluster(
        scheduler={"cls": PrivateScheduler, "options": scheduler},
        workers={number: {"cls": Nanny, "options": worker} for number in range(cores)},
        security=security,
        silence_logs=logging.CRITICAL,
    )

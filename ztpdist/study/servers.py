"""What users name on Dask's command line, to start a cluster of their own for studies."""

from ztpdist.cluster.servers import PrivateScheduler, PrivateWorker

__all__ = ["PrivateScheduler", "PrivateWorker"]

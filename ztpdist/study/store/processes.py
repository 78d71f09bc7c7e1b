"""Processes, named so that a later one with the same number is not taken for them."""

import os
import socket
from typing import NamedTuple

import psutil


class Process(NamedTuple):
    host: str
    pid: int
    started: float

    @classmethod
    def of(cls, pid: int | None = None) -> Process:
        pid = pid or os.getpid()
        # Since booting, which unlike the time of day stays fixed when the clock is set.
        started = psutil.Process(pid).create_time() - psutil.boot_time()
        return cls(socket.gethostname(), pid, started)

    def is_alive_here(self) -> bool:
        try:
            now = Process.of(self.pid)
            zombie = psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False
        return now.host == self.host and abs(now.started - self.started) < 2 and not zombie

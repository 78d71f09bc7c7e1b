"""The scheduler and the workers of the clusters that we start.

They open no HTTP server. TLS guards only Dask's own protocol, and its HTTP pages give logs and task
names to whoever asks. And a worker can be dismissed: Dask's own retirement drops the running task.

Both need names that Dask does not promise to keep, so pyproject.toml bounds its version. Should
its pages open all the same, the server refuses to start.
"""

import asyncio
import secrets
import ssl
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from distributed import Scheduler, Status, Worker
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.web import ErrorHandler

from ztpdist.cluster.security import ContainedSocket, listening_ports

ssl.SSLContext.sslsocket_class = ContainedSocket  # Dask makes its own contexts.

_HAND_OVER_SECONDS = 5
_HEARTBEATS_A_SECOND, _LONGEST_HEARTBEAT_SECONDS = 20, 30


class _OnlyKnownPorts:
    """It asks the operating system what was opened, so it rests on no private name of Dask."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._known_ports, self._ports_checked = listening_ports(), False
        super().__init__(*args, **kwargs)

    async def start(self: Any) -> Any:
        await super().start()  # type: ignore[misc]
        if not self._ports_checked:  # Dask starts a server again whenever it is awaited.
            self._ports_checked = True
            if others := listening_ports() - self._known_ports - {self.port}:
                # A nanny that is still starting its worker must not be told to close.
                await (self.close(nanny=False) if isinstance(self, Worker) else self.close())
                raise PermissionError(
                    f"Dask opened port {min(others)}, which TLS does not guard. "
                    "Install a version of distributed that ztpdist allows."
                )
        return self


class PrivateWorker(_OnlyKnownPorts, Worker):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stream_handlers["leave"] = lambda: self.loop.add_callback(self._leave)

    async def _leave(self) -> None:
        """Start nothing more, finish the running task, and end once its result is fetched."""
        if self.status != Status.running:
            return
        self.status = Status.closing_gracefully
        while self.state.executing:
            await asyncio.sleep(0.1)
        deadline = time.monotonic() + _HAND_OVER_SECONDS  # A spread fit's shards are never fetched.
        while self.data and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        # As its going is expected, the tasks that wait here go to others without blame.
        self.periodic_callbacks["heartbeat"].stop()
        with suppress(OSError):  # The nanny answers only when this process is gone.
            await self.scheduler.retire_workers(workers=[self.address], close_workers=False)
            await self.rpc(self.nanny).terminate(reason="dismissed")

    def start_http_server(self, *args: object, **kwargs: object) -> None:
        pass


class PrivateScheduler(_OnlyKnownPorts, Scheduler):  # type: ignore[misc]
    """With a `dashboard_address`, it serves the dashboard under a secret path and nothing else."""

    def __init__(self, dashboard_address: str | None = None, **options: Any) -> None:
        self._secret_path = f"/{secrets.token_hex(16)}/"
        super().__init__(
            dashboard_address=dashboard_address, http_prefix=self._secret_path, **options
        )

    @property
    def dashboard_url(self) -> str:
        server: Any = self.http_server
        host = self.ip if server.address in ("0.0.0.0", "::") else server.address
        host = f"[{host}]" if ":" in host else host
        return f"http://{host}:{server.port}{self._secret_path}status"

    def heartbeat_worker(self, **report: Any) -> Any:
        """Dask asks for up to 200 a second. A lost worker is known at once, by its connection."""
        answer = super().heartbeat_worker(**report)
        if usual := answer.get("heartbeat-interval"):
            rarer = min(len(self.workers) / _HEARTBEATS_A_SECOND, _LONGEST_HEARTBEAT_SECONDS)
            answer["heartbeat-interval"] = max(usual, rarer)
        return answer

    def busy_by_job(self) -> dict[str, bool]:
        """Whether each job that has workers has work. Any thread may ask."""
        busy: dict[str, bool] = {}
        for worker in list(self.workers.values()):
            busy[_job(worker.name)] = busy.get(_job(worker.name)) or bool(worker.processing)
        return busy

    def dismiss(self, jobs: Collection[str]) -> None:
        """Have these jobs' workers finish their tasks and leave. Any thread may ask."""
        for worker in list(self.workers.values()):
            if _job(worker.name) in jobs:
                self.loop.add_callback(self.worker_send, worker.address, {"op": "leave"})

    def start_http_server(
        self, routes: Any, dashboard_address: Any, *args: Any, **kwargs: Any
    ) -> None:
        if dashboard_address is None:
            return
        super().start_http_server(routes, dashboard_address, *args, **kwargs)
        application: Any = self.http_application
        find_handler, secret = application.find_handler, self._secret_path.encode()

        # Dask would give the path away, in /sitemap.json and by redirecting / to it.
        def find_secret_handler(
            request: HTTPServerRequest, **options: object
        ) -> HTTPMessageDelegate:
            if secrets.compare_digest(request.path.encode()[: len(secret)], secret):
                return find_handler(request, **options)
            return application.get_handler_delegate(request, ErrorHandler, {"status_code": 404})

        application.find_handler = find_secret_handler
        self._known_ports.add(self.http_server.port)  # type: ignore[attr-defined]


def _job(worker_name: object) -> str:
    return str(worker_name).partition("-")[0]

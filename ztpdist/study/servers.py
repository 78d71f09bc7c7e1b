"""Dask's scheduler and worker, without the HTTP servers that they would open to everyone.

TLS guards only Dask's own protocol. Its HTTP pages give logs and task names to whoever asks.
"""

from __future__ import annotations

import secrets
from typing import Any

from distributed import Scheduler, Worker
from tornado.web import ErrorHandler


class PrivateWorker(Worker):
    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        pass


class PrivateScheduler(Scheduler):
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

    def start_http_server(
        self, routes: Any, dashboard_address: Any, *args: Any, **kwargs: Any
    ) -> None:
        if dashboard_address is None:
            return
        super().start_http_server(routes, dashboard_address, *args, **kwargs)
        application: Any = self.http_application
        find_handler, secret = application.find_handler, self._secret_path.encode()

        # Dask would give the path away, in /sitemap.json and by redirecting / to it.
        def find_secret_handler(request: Any, **options: Any) -> Any:
            if secrets.compare_digest(request.path.encode()[: len(secret)], secret):
                return find_handler(request, **options)
            return application.get_handler_delegate(request, ErrorHandler, {"status_code": 404})

        application.find_handler = find_secret_handler

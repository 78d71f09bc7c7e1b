import asyncio
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from distributed import Client, Scheduler, Worker
from strangers import assert_closed_to_strangers, get, identify
from support import ROOT

from ztpdist.cluster import local
from ztpdist.cluster.config import ClusterConfig
from ztpdist.cluster.security import listening_ports, new_key, security_from
from ztpdist.cluster.servers import PrivateScheduler, PrivateWorker
from ztpdist.cluster.workers import connect
from ztpdist.study.store.output import Output


@pytest.fixture
def output(tmp_path):
    output = Output(tmp_path)
    output.claim([])
    return output


def test_the_default_cluster_serves_its_owner_alone(output):
    this = psutil.Process()
    others = set(this.children(recursive=True))
    with connect(ClusterConfig(), 1, output) as workers:
        address = workers.client.scheduler.address
        keys = workers.client.security.get_connection_args("client")
        assert len(asyncio.run(identify(address, 30, **keys))["workers"]) == 1
        assert_closed_to_strangers({this, *this.children(recursive=True)} - others, ports=3)
        with pytest.raises(OSError):
            Client(address.replace("tls:", "tcp:"), timeout=0.3)
        (worker,) = workers.client.scheduler_info()["workers"].values()
        assert worker["memory_limit"] > 2**29
        assert workers.client.submit(abs, -2).result() == 2


def test_the_dashboard_is_only_under_a_path_that_no_log_shows(output, capfd):
    with connect(ClusterConfig(dashboard="127.0.0.1:0"), 1, output):
        saved = output.state / "secrets" / "dashboard"
        assert saved.stat().st_mode & 0o777 == 0o600
        url = urlsplit(saved.read_text().strip())
        secret = url.path.split("/")[1]
        assert get(url.hostname, url.port, url.path)[0] == 200
        assert get(url.hostname, url.port, f"/{secret}/nothing")[0] == 404
        for path in ("/", "/sitemap.json", "/health", "/status", f"/{secret[:-1]}/status"):
            status, answer = get(url.hostname, url.port, path)
            assert status == 404
            assert secret not in answer
    printed = "".join(capfd.readouterr())
    assert str(saved) in printed
    assert secret not in printed
    assert not saved.exists()


class WorkerWithPages(PrivateWorker):
    """As if a later Dask had renamed the method that we override."""

    def start_http_server(self, routes, address, **options):
        Worker.start_http_server(self, routes, "127.0.0.1:0")


class SchedulerWithPages(PrivateScheduler):
    def start_http_server(self, routes, address, **options):
        Scheduler.start_http_server(self, routes, "127.0.0.1:0")


@pytest.mark.parametrize("server", [WorkerWithPages, SchedulerWithPages])
def test_a_run_fails_if_dasks_pages_open(output, monkeypatch, server):
    monkeypatch.setattr(local, server.__base__.__name__, server)
    before = listening_ports()
    with (
        pytest.raises(ConnectionError, match="TLS does not guard"),
        connect(ClusterConfig(), 1, output),
    ):
        pytest.fail("The run went on.")
    assert listening_ports() <= before


@pytest.mark.parametrize(("hours_slow", "accepted"), [(0, True), (26, True), (100, False)])
def test_a_node_with_a_slow_clock_accepts_the_certificate(tmp_path, hours_slow, accepted):
    key, then = new_key(tmp_path), int(time.time()) - 3600 * hours_slow
    command = ["openssl", "verify", "-attime", str(then), "-CAfile", key, key]
    assert (subprocess.run(command, capture_output=True).returncode == 0) == accepted


def test_a_broken_connection_breaks_no_other(tmp_path):
    keys = security_from(new_key(tmp_path))
    server = keys.get_listen_args("scheduler")["ssl_context"]
    client = keys.get_connection_args("worker")["ssl_context"]

    def connected():
        near, far = socket.socketpair()
        with ThreadPoolExecutor(1) as pool:
            worker = pool.submit(client.wrap_socket, far)
            return server.wrap_socket(near, server_side=True), worker.result()

    (to_lost, lost), (to_healthy, healthy) = connected(), connected()
    with to_lost, to_healthy, healthy:
        lost.close()
        to_healthy.setblocking(False)
        with pytest.raises(OSError):
            to_lost.send(b"work")
        with pytest.raises(ssl.SSLWantReadError):
            to_healthy.recv(1)


def test_the_manuals_own_cluster_runs_a_study_and_refuses_strangers(study):
    key, variables, servers = re.findall(
        r"```bash\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    servers = servers.replace("login1:8786", address)
    servers = servers.replace("--nworkers 16", "--nworkers 1 --host 127.0.0.1")
    study.write(
        replicates=2,
        methods="constant",
        experiments={"a": {"size": 5, "rank": 1, "fraction": 1}},
        cluster={"kind": "address", "address": f"tls://{address}", "wait_minutes": 1},
    )
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    where = {"HOME": str(study.folder), "TMPDIR": str(study.folder), "PATH": path}
    options = {"cwd": study.folder, "env": os.environ | where}
    subprocess.run(["bash", "-ec", key], check=True, **options)
    assert (study.folder / "dask.key").stat().st_mode & 0o077 == 0
    with psutil.Popen(["bash", "-ec", variables + servers], process_group=0, **options) as cluster:
        try:
            run = variables + "ztpdist run study.yaml"
            subprocess.run(["bash", "-ec", run], check=True, timeout=200, **options)
            assert_closed_to_strangers([cluster, *cluster.children(recursive=True)], ports=3)
        finally:
            os.killpg(cluster.pid, signal.SIGKILL)
    assert study.results("a").relative_error.notnull().all()

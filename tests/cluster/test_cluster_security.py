import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from conftest import ROOT
from distributed import Client
from strangers import assert_closed_to_strangers, get, identify

from ztpdist.cluster.config import ClusterConfig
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
        assert workers.client.submit(abs, -2).result() == 2


def test_the_dashboard_is_only_under_a_path_that_no_log_shows(output, capfd):
    pytest.importorskip("bokeh")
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


def test_tls_cannot_be_turned_off():
    assert ClusterConfig(kind="slurm", tls=True)
    with pytest.raises(ValueError, match="tls cannot be turned off"):
        ClusterConfig(kind="slurm", tls=False)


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

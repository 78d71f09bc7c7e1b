import asyncio
from urllib.parse import urlsplit

import psutil
import pytest
from distributed import Client
from strangers import assert_closed_to_strangers, get, identify

from ztpdist.study.cluster_config import ClusterConfig
from ztpdist.study.clusters import connect
from ztpdist.study.output import Output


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
        assert len(asyncio.run(identify(address, **keys))["workers"]) == 1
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

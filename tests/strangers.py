"""What another account could try on the ports of a cluster that a test has started."""

import asyncio
import http.client
import ssl
from contextlib import suppress

import psutil
import pytest
from distributed import Security
from distributed.comm import connect


def listening(processes):
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # Such as a call of squeue.
            open_now = process.net_connections()
            found |= {tuple(c.laddr) for c in open_now if c.status == psutil.CONN_LISTEN}
    return found


def get(host, port, path):
    connection = http.client.HTTPConnection(host, port, timeout=30)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, f"{response.headers}{response.read()}"
    finally:
        connection.close()


async def identify(address, timeout=0.3, **keys):
    comm = await connect(address, timeout=timeout, **keys)
    try:
        await comm.write({"op": "identity"})
        return await comm.read()
    finally:
        comm.abort()


def assert_closed_to_strangers(processes, ports):
    addresses = listening(processes)
    assert len(addresses) == ports, addresses
    no_keys = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    no_keys.check_hostname, no_keys.verify_mode = False, ssl.CERT_NONE
    other_keys = Security.temporary().get_connection_args("client")["ssl_context"]
    other_keys.verify_mode = ssl.CERT_NONE

    async def try_all():
        tries = [
            identify(f"{protocol}://{host}:{port}", ssl_context=keys)
            for host, port in addresses
            for protocol, keys in (("tcp", None), ("tls", no_keys), ("tls", other_keys))
        ]
        return await asyncio.gather(*tries, return_exceptions=True)

    assert all(isinstance(answer, OSError) for answer in asyncio.run(try_all()))
    for host, port in addresses:
        assert host == "127.0.0.1"
        with pytest.raises((ConnectionError, http.client.BadStatusLine)):
            get(host, port, "/health")

"""What keeps strangers out of a cluster: its key, the folder for secrets, and a check of ports."""

import shutil
import ssl
import uuid
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security

from ztpdist.cluster import RunFolders

_SLOWEST_CLOCK = timedelta(days=2)  # More than a clock that was set to the wrong time zone.
_LONGEST_RUN = timedelta(days=365)


@contextmanager
def secrets_folder(output: RunFolders) -> Iterator[Path]:
    """For what only a run's owner may read: its key and the dashboard's address."""
    folder = (output.state / "secrets").absolute()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_secret(path: Path, text: str) -> Path:
    path.touch(mode=0o600, exist_ok=False)
    path.write_text(text)
    return path


def new_key(secrets: Path) -> Path:
    """A file with a key and the certificate that it signs for itself.

    Dask's own are valid only from the second they are made, so a node with a slow clock fails.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ztpdist")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _SLOWEST_CLOCK,
        not_valid_after=now + _LONGEST_RUN,
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    text = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    text += certificate.public_bytes(pem)
    return write_secret(secrets / f"{uuid.uuid4().hex}.pem", text.decode())


def security_from(key: Path) -> Security:
    """Every party shows this one certificate, and trusts no other."""
    roles = ("client", "scheduler", "worker")
    files = ["tls_ca_file", *(f"tls_{role}_{file}" for role in roles for file in ("key", "cert"))]
    return Security(require_encryption=True, **dict.fromkeys(files, str(key)))


class ContainedSocket(ssl.SSLSocket):
    """A TLS socket that does not fail with another's error.

    Python leaves a failed write's error in OpenSSL's queue, and the thread's next call on any other
    socket then raises it (CPython issue 148594). So one lost worker would cut off the driver.
    """

    def read(self, *arguments: Any) -> bytes:  # type: ignore[override]
        return _afresh_if_broken(super().read, *arguments)

    def send(self, data: Buffer, flags: int = 0) -> int:
        return _afresh_if_broken(super().send, data, flags)

    def do_handshake(self, block: bool = False) -> None:
        _afresh_if_broken(super().do_handshake, block)


def _afresh_if_broken[T](call: Callable[..., T], *arguments: object) -> T:
    """A connection that is really broken fails the second time too."""
    try:
        return call(*arguments)
    except ConnectionError:
        with suppress(ssl.SSLError):  # Failing this way is what empties the queue.
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none at all")
        return call(*arguments)


def listening_ports() -> set[int]:
    """Those of this process, as the operating system reports them."""
    sockets = psutil.Process().net_connections("tcp")
    return {socket.laddr.port for socket in sockets if socket.status == psutil.CONN_LISTEN}

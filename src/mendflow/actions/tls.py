"""Client certificates, and certificate authorities of a project's own."""

import os
import ssl
from functools import lru_cache
from tempfile import NamedTemporaryFile
from typing import Annotated

from mendflow.actions.failures import unfit
from mendflow.actions.parameters import Fields, about


class Tls(Fields, frozen=True):  # type: ignore[misc]
    """Certificates and keys, each as the text of a PEM file."""

    certificate: Annotated[str | None, about("The client's certificate, then any intermediate ones.")] = None
    key: Annotated[str | None, about("Its private key, unless `certificate` holds that too.")] = None
    password: Annotated[str | None, about("The password of an encrypted key.")] = None
    ca: Annotated[str | None, about("Authorities to trust besides the system's.")] = None


@lru_cache(maxsize=32)
def ssl_context(tls: Tls) -> ssl.SSLContext:
    """The same object for the same settings, since connections are pooled by it."""
    context = ssl.create_default_context()
    if tls.ca is not None:
        try:
            context.load_verify_locations(cadata=_ascii(tls.ca).decode())
        except (ssl.SSLError, ValueError):
            raise unfit("tls.ca must be the text of a PEM certificate, with its line breaks") from None
    if tls.certificate is not None:
        _present(context, tls.certificate, tls.key or tls.certificate, tls.password)
    elif tls.key is not None:
        raise unfit("tls.key needs tls.certificate")
    return context


def _present(context: ssl.SSLContext, certificate: str, key: str, password: str | None) -> None:
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization

    pem = serialization.Encoding.PEM
    try:
        chain = x509.load_pem_x509_certificates(_ascii(certificate))
    except ValueError:
        raise unfit("tls.certificate must be the text of a PEM certificate, with its line breaks") from None
    try:
        private = serialization.load_pem_private_key(_ascii(key), password.encode() if password else None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise unfit("tls.key must be the text of a PEM private key, with tls.password if it is encrypted") from None
    # `ssl` reads a key only from a file, so the file holds it under a password that is then forgotten.
    once = os.urandom(32).hex().encode()
    sealed = private.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(once))
    with NamedTemporaryFile(buffering=0) as file:
        file.write(sealed + b"".join(each.public_bytes(pem) for each in chain))
        try:
            context.load_cert_chain(file.name, password=once)
        except ssl.SSLError as error:
            raise unfit(f"tls.certificate and tls.key cannot be used together: {error.reason}") from None


def _ascii(pem: str) -> bytes:
    """Without a byte order mark, and the names that bundles have between their certificates."""
    return pem.encode("ascii", "ignore")

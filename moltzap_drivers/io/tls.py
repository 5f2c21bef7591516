"""Which certificates an agent trusts when it dials."""

import ssl
from functools import cache

from moltzap_proto import ServiceConfigError


def trusting(ca_file: str | None) -> ssl.SSLContext | None:
    """TLS that trusts only the certificates in a file, or None for the system's."""
    try:
        return _client_context(ca_file) if ca_file else None
    except OSError as error:
        raise ServiceConfigError(f"cannot use the CA file {ca_file}: {error.strerror}") from None


@cache  # Loading the system's certificates takes longer than a whole call.
def system_tls() -> ssl.SSLContext:
    """TLS that trusts the system's certificates."""
    return _client_context(None)


def _client_context(ca_file: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    # Python 3.13 turns this on, and then refuses an authority made by plain `openssl req -x509`,
    # which states no key usage. Signatures, names and dates are checked either way.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context

"""A router's TLS certificate, which follows its files as they are renewed."""

import logging
import os
import ssl

from moltzap_proto import ServiceConfigError

FilePath = str | os.PathLike[str]

log = logging.getLogger("moltzap")


def server_tls(cert: FilePath | None, key: FilePath | None) -> ssl.SSLContext | None:
    """TLS that gives each new connection the certificate that is in these files by then."""
    if cert is None:
        if key is not None:
            raise ServiceConfigError("a TLS key needs its certificate; add --tls-cert")
        return None
    return _Certificate(os.path.abspath(cert), key and os.path.abspath(key)).listening


class _Certificate:
    """Looks at the files in each handshake. While they are unfit, the last good pair serves."""

    def __init__(self, cert: str, key: FilePath | None) -> None:
        self._cert = cert
        self._key = key
        self._seen = self._look()
        self.listening = self._current = self._load()
        # OpenSSL calls this in every handshake, also if the client names no server.
        self.listening.sni_callback = self._choose

    def _choose(
        self, connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, context: object
    ) -> None:
        if (now := self._look()) != self._seen:
            self._seen = now
            try:
                self._current = self._load()
                log.info("serving the new TLS certificate in %s", self._cert)
            except ServiceConfigError as error:
                log.warning("%s; still serving the certificate from before", error)
        connection.context = self._current

    def _look(self) -> list[object]:
        """Something that changes whenever either file does, if only in who may read it."""
        marks: list[object] = []
        for path in (self._cert, self._key or self._cert):
            try:
                file = os.stat(path)
                marks.append((file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns))
            except OSError:
                marks.append(None)
        return marks

    def _load(self) -> ssl.SSLContext:
        cert, key = self._cert, self._key or self._cert

        def no_password() -> str:  # OpenSSL would ask on the terminal
            raise ServiceConfigError(f"the TLS key {key} is encrypted; give one that is not")

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(cert, key, no_password)
        except OSError as error:
            cause = error.strerror
            if isinstance(error, ssl.SSLError):
                cause = "they must be a PEM certificate and its own private key"
            raise ServiceConfigError(
                f"cannot use the TLS certificate {cert} with the key in {key}: {cause}"
            ) from None
        return context

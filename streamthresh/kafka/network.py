"""kafka-python's network layer, with two repairs."""

import socket
import ssl
from typing import Any

from kafka.errors import KafkaConnectionError, SaslAuthenticationFailedError, UnsupportedSaslMechanismError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

_READ_BYTES = 256 << 10


def open_network(**config: Any) -> KafkaNetClient:
    """For a client's `kafka_client` option."""
    selector = NetworkSelector(**config)
    return KafkaNetClient(selector, _Connections(selector, **config))


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Gives up at a refused login or an untrusted broker, which the library retries and calls a timeout."""

    _refusal: BaseException | None = None

    def get_connection(self, *args: Any, **kwargs: Any) -> Any:
        if self.bootstrapped:
            return super().get_connection(*args, **kwargs)
        if self._refusal is not None:
            raise self._refusal
        connection = super().get_connection(*args, **kwargs)
        connection.init_future.add_errback(self._note)
        return connection

    def _note(self, error: BaseException) -> None:
        if isinstance(error, SaslAuthenticationFailedError | UnsupportedSaslMechanismError):
            self._refusal = error

    async def _build_transport(self, *args: Any, **kwargs: Any) -> Any:
        try:
            transport = await super()._build_transport(*args, **kwargs)
        except KafkaConnectionError as error:
            if isinstance(error.__context__, ssl.SSLCertVerificationError):
                self._refusal = error
            raise
        transport._sock = _LargeReads(transport._sock)
        return transport


class _LargeReads:
    """The library reads 4 KiB at a time, and after each read waits for a busy thread to give up the GIL."""

    def __init__(self, sock: socket.socket) -> None:
        self._sock = sock

    def recv(self, _: int) -> bytes:
        return self._sock.recv(_READ_BYTES)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sock, name)

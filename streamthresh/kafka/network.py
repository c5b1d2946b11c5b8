"""kafka-python's network layer, made to give up where trying again cannot help."""

import ssl
from collections.abc import Callable
from functools import partial
from typing import Any

from kafka.errors import KafkaConnectionError, SaslAuthenticationFailedError, UnsupportedSaslMechanismError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

_Read = tuple[bytes, Exception | None]


def open_network(**config: Any) -> KafkaNetClient:
    """For a client's `kafka_client` option."""
    selector = NetworkSelector(**config)
    return KafkaNetClient(selector, _Connections(selector, **config))


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """The library retries a refused login or an untrusted broker, and in the end calls it a timeout."""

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
        transport._sock_recv = partial(_bytes_before_error, transport._sock_recv)
        return transport


def _bytes_before_error(read: Callable[[], _Read]) -> _Read:
    """A broker refuses a login and hangs up at once, and the library drops bytes that come with an error.

    The socket stays closed, so the next read finds the error again.
    """
    received, error = read()
    return received, None if received else error

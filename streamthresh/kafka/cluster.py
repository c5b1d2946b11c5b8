"""Where a Kafka cluster is, how to log in to it, and clients with safe defaults."""

import logging
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.cluster import collect_hosts
from kafka.errors import KafkaError, KafkaTimeoutError, TopicAlreadyExistsError

from streamthresh.errors import InputError
from streamthresh.kafka.network import open_network

Client = TypeVar("Client")
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


class ClusterError(Exception):
    """The cluster refused a login, a request or a record. The message says which, and why."""


class Unreachable(ClusterError):
    """No broker answered in time. Trying again later may help."""


class MissingTopic(ClusterError):
    """The topic does not exist, or this user may not see it."""

    def __init__(self, topic: str) -> None:
        super().__init__(f"there is no topic {topic!r}, or this user may not see it")


class _Secret(str):
    """kafka-python logs its whole configuration at DEBUG level, so a password must hide itself."""

    def __repr__(self) -> str:
        return "'<hidden>'"


def close_now(producer: KafkaProducer) -> None:
    """Drop what is unsent. `close` alone flushes first, and leaves a thread running if that times out."""
    producer._sender.force_close()
    with suppress(KafkaTimeoutError):
        producer.close(timeout=1)


def _above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


@dataclass(frozen=True)
class Cluster:
    """A Kafka cluster and the credentials for it.

    Any `ssl_*` file turns TLS on, as does `tls=True`, which trusts the system's authorities.
    A `sasl_mechanism` (PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512) turns SASL on.
    """

    bootstrap_servers: str
    _: KW_ONLY
    tls: bool = False
    ssl_ca_file: Path | str | None = None
    ssl_cert_file: Path | str | None = None
    ssl_key_file: Path | str | None = None
    ssl_key_password: str | None = field(default=None, repr=False)
    sasl_mechanism: Mechanism | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    connect_timeout: float = 20.0

    def __post_init__(self) -> None:
        if not self._addresses:
            raise InputError(f"bootstrap servers must be HOST:PORT,...; got {self.bootstrap_servers!r}")
        login = (self.sasl_mechanism, self.sasl_username, self.sasl_password)
        if any(login) and not all(login):
            raise InputError("SASL needs all three of a mechanism, a username and a password")
        if self.sasl_mechanism not in (None, *get_args(Mechanism)):
            known = ", ".join(get_args(Mechanism))
            raise InputError(f"the SASL mechanism must be one of {known}, not {self.sasl_mechanism!r}")
        if self.ssl_key_file and not self.ssl_cert_file:
            raise InputError("a TLS key file needs its certificate file too")

    def consumer(self, **config: Any) -> KafkaConsumer:
        """A consumer that sees committed records only, and neither commits nor creates anything."""
        defaults = {
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
        }
        return self._connect(KafkaConsumer, defaults | config)

    def producer(self, **config: Any) -> KafkaProducer:
        """An idempotent producer that creates no topic."""
        defaults = {"allow_auto_create_topics": False, "metrics_enabled": False}
        return self._connect(KafkaProducer, defaults | config)

    def admin(self, **config: Any) -> KafkaAdminClient:
        return self._connect(KafkaAdminClient, config)

    def ensure_topic(self, name: str, partitions: int = 1, configs: Mapping[str, str] | None = None) -> int:
        """Create the topic if it is missing, and return how many partitions it has.

        An existing topic is left as it is, and then no right to create topics is needed.
        """
        with self.admin() as admin:
            try:
                if name not in admin.list_topics():
                    topic = {"num_partitions": partitions, "configs": dict(configs or {})}
                    with suppress(TopicAlreadyExistsError):
                        admin.create_topics({name: topic})
                admin.wait_for_topics([name], timeout_ms=self.connect_timeout * 1000)
                return len(admin.describe_topics([name])[0]["partitions"])
            except KafkaError as error:
                kind = Unreachable if error.retriable else ClusterError
                raise kind(f"cannot find or create the topic {name!r}: {type(error).__name__}") from error

    @cached_property
    def _addresses(self) -> list[tuple[str, int]]:
        try:
            hosts = collect_hosts(self.bootstrap_servers, randomize=False)
            addresses = [(host.encode("idna").decode(), port) for host, port, _ in hosts]
        except ValueError:
            return []
        return addresses if all(host and 0 < port < 65536 for host, port in addresses) else []

    @cached_property
    def _ssl_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.ssl_ca_file or self.ssl_cert_file):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ssl_ca_file)
        except OSError as error:
            raise InputError(f"{self.ssl_ca_file}: cannot read the TLS authority: {error}") from None
        if self.ssl_cert_file:
            try:
                # Without a password OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.ssl_cert_file, self.ssl_key_file, self.ssl_key_password or "")
            except OSError as error:
                raise InputError(
                    f"{self.ssl_cert_file}: cannot load the TLS certificate with its key "
                    f"(is the key's password right?): {error}"
                ) from None
        return context

    def _connect(self, kind: Callable[..., Client], config: dict[str, Any]) -> Client:
        transport = "SSL" if self._ssl_context else "PLAINTEXT"
        if self.sasl_mechanism:
            # At DEBUG level these two dump every request, the login too.
            for name in ("kafka.net.connection", "kafka.protocol.parser"):
                logging.getLogger(name).addFilter(_above_debug)
        networks: list[Any] = []

        def remember_network(**network_config: Any) -> Any:
            networks.append(open_network(**network_config))
            return networks[-1]

        connection = {
            "bootstrap_servers": self.bootstrap_servers,
            "bootstrap_timeout_ms": self.connect_timeout * 1000,
            "client_id": "streamthresh",
            "reconnect_backoff_max_ms": 1000,
            "security_protocol": f"SASL_{transport}" if self.sasl_mechanism else transport,
            "ssl_context": self._ssl_context,
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": self.sasl_password and _Secret(self.sasl_password),
            "kafka_client": remember_network,
        }
        try:
            return kind(**connection | config)
        except KafkaError as error:
            # A constructor that fails leaves its network thread running, and callers retry.
            for network in networks:
                network.close()
            if isinstance(error, KafkaTimeoutError):
                raise self._diagnose() from None
            raise ClusterError(f"cannot connect to Kafka at {self.bootstrap_servers}: {error}") from error

    def _diagnose(self) -> ClusterError:
        """kafka-python reports most failures to connect as a timeout, so look for the cause."""
        host, port = self._addresses[0]
        try:
            with socket.create_connection((host, port), timeout=2) as plain:
                if self._ssl_context:
                    secure = self._ssl_context.wrap_socket(plain, server_hostname=host)
                    # Under TLS 1.3 the verdict on our certificate comes after the handshake.
                    with secure, suppress(TimeoutError):
                        secure.recv(1)
        except ssl.SSLEOFError:
            pass
        except ssl.SSLError as error:
            return ClusterError(f"TLS with Kafka at {host}:{port} failed: {error}")
        except OSError as error:
            return Unreachable(f"cannot reach Kafka at {self.bootstrap_servers}: {error}")
        return Unreachable(
            f"{host}:{port} is open but did not answer as Kafka within {self.connect_timeout:g} s: "
            "do the TLS and SASL settings match that listener's?"
        )

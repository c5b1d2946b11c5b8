"""A real Apache Kafka for tests and benchmarks, started through deploy/local-kafka."""

import random
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from streamthresh.kafka.cluster import Cluster, Unreachable

SCRIPT = Path(__file__).parents[1] / "deploy" / "local-kafka"


def free_port():
    """A free port below the ephemeral range, so that no client takes it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def wait_until(condition, what="a condition", timeout=120):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.05)
    return value


class Broker:
    """One broker, whose port and topics outlast `stop` and `start`. Use it in a `with` block.

    `properties` are broker properties. `listeners` maps the name of an extra listener to its
    security protocol; each gets a port in `ports`. `scram_users` maps names to passwords.
    """

    def __init__(self, properties=None, listeners=None, scram_users=None):
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self.ports = {name: free_port() for name in protocols}
        self.servers = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.cluster = Cluster(self.servers, connect_timeout=60)
        self._folder = tempfile.TemporaryDirectory(prefix="kafka-")
        self._log = Path(self._folder.name, "broker.log")
        self._process = None

        properties = dict(properties or {})
        if listeners:
            properties["listeners"] = ",".join(f"{n}://127.0.0.1:{p}" for n, p in self.ports.items())
            properties["listener.security.protocol.map"] = ",".join(map(":".join, protocols.items()))
        self._command = [SCRIPT, str(self.ports["PLAINTEXT"]), "--data", Path(self._folder.name, "data")]
        self._command += ["--controller-port", str(self.ports["CONTROLLER"])]
        for name, value in properties.items():
            self._command += ["--set", f"{name}={value}"]
        for name, password in (scram_users or {}).items():
            for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
                user = f"{mechanism}=[name={name},password={password}]"
                self._command += ["--format-with", f"--add-scram={user}"]

    def start(self):
        """Start the broker, and return once it answers. The first start ever downloads Kafka."""
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_until(self._answers, "the broker to start", timeout=500)
        return self

    def stop(self):
        if self._process is not None:
            self._process.terminate()
            self._process.wait()
            self._process = None

    @property
    def pid(self):
        """The Java process, for sending it signals."""
        (java,) = psutil.Process(self._process.pid).children()
        return java.pid

    def bytes_on_disk(self, topic):
        return sum(file.stat().st_size for file in Path(self._folder.name).glob(f"data/{topic}-*/*.log"))

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        self._folder.cleanup()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def _answers(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"the broker exited:\n{self._log.read_text()[-4000:]}")
        try:
            socket.create_connection(("127.0.0.1", self.ports["PLAINTEXT"])).close()
            Cluster(self.servers, connect_timeout=5).admin().close()
        except (ConnectionError, Unreachable):
            return False
        return True

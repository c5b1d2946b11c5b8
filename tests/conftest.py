import os
import signal
import uuid
from types import SimpleNamespace

import pytest

from streamthresh.kafka.cluster import Cluster
from tests.broker import Broker
from tests.programs import require

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def broker():
    """The broker that tests share: `.servers` and `.cluster`. TEST_KAFKA_SERVERS names a running one."""
    if servers := os.environ.get("TEST_KAFKA_SERVERS"):
        yield SimpleNamespace(servers=servers, cluster=Cluster(servers, connect_timeout=60))
        return
    require("java", "mvn")
    with Broker() as started:
        yield started


@pytest.fixture
def own_broker():
    """A broker that this test may stop and start."""
    require("java", "mvn")
    with Broker() as started:
        yield started


@pytest.fixture
def topic():
    """A name that no topic or group has yet."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that asks for a broker is slow."""
    for item in items:
        if any(name.endswith(("broker", "brokers")) for name in getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)

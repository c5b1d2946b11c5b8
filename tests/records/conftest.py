import os

import pytest

from tests.records.support import StandIn


@pytest.fixture
def stand_in():
    with StandIn() as server:
        yield server


@pytest.fixture
def registry_url(stand_in):
    """Set TEST_SCHEMA_REGISTRY to run these tests against a real one. They add subjects to it."""
    return os.environ.get("TEST_SCHEMA_REGISTRY", stand_in.url)

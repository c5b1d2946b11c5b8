import pytest

from tests.daemon.site import Site


@pytest.fixture
def site(broker, topic, tmp_path):
    with Site(broker, topic, tmp_path) as one_partition:
        yield one_partition


@pytest.fixture
def wide_site(broker, topic, tmp_path):
    with Site(broker, topic, tmp_path, partitions=6) as six_partitions:
        yield six_partitions

"""What the daemon makes of a cluster that is not as it would like."""

import pytest
from kafka import KafkaAdminClient
from kafka.protocol.api_key import ApiKey

from streamthresh.daemon import Daemon, topics
from streamthresh.errors import InputError
from streamthresh.kafka.cluster import Cluster, ClusterError
from tests.broker import Broker, wait_until
from tests.daemon.site import SETTINGS, Site
from tests.programs import require


def test_a_wrong_cleanup_policy_is_named(site, caplog):
    site.cluster.ensure_topic(site.output, configs={"cleanup.policy": "compact,delete"})
    site.cluster.ensure_topic(f"{site.input}.dlq", configs={"cleanup.policy": "compact"})
    site.prepare()
    output, letters = [line for line in caplog.messages if "cleanup.policy" in line]
    assert output.startswith(f"'{site.output}' has cleanup.policy=compact,delete")
    assert letters.startswith(f"'{site.input}.dlq' has cleanup.policy=compact,")


def test_refused_settings_give_way_to_the_essential_ones(site, caplog, monkeypatch):
    # This broker refuses such segments, as a managed service refuses those of 8 MB.
    monkeypatch.setitem(topics._SMALL_SEGMENTS, "segment.bytes", 1)
    site.prepare()
    assert site.topic_settings(f"{site.group}.changelog")["cleanup.policy"] == "compact"
    assert "Invalid value 1 for configuration segment.bytes" in caplog.text


def test_more_replicas_than_brokers_are_refused_in_the_brokers_words(site):
    with pytest.raises(InputError, match=r"only 1 broker.*--replication-factor"):
        site.prepare(replication_factor=3)


def test_brokers_that_cannot_fence_are_refused(site, monkeypatch):
    monkeypatch.setattr(KafkaAdminClient, "api_versions", lambda _: {ApiKey.TxnOffsetCommit: (0, 2)})
    with pytest.raises(ClusterError, match=r"Kafka 2\.5 or later"):
        site.prepare()


def test_a_transaction_timeout_that_the_brokers_refuse_is_named(site):
    with pytest.raises(ClusterError, match=r"transaction\.max\.timeout\.ms"):  # noqa: SIM117
        with site.daemon(session_timeout=1000) as daemon:
            daemon.wait(120)


@pytest.mark.slow
def test_transactions_that_have_no_coordinator_are_named(topic, tmp_path, caplog):
    require("java", "mvn")
    with (
        Broker({"transaction.state.log.replication.factor": 3}) as broker,
        Site(broker, topic, tmp_path) as site,
    ):
        hasty = Cluster(broker.servers, connect_timeout=3)
        with Daemon(hasty, site.config(session_timeout=1), SETTINGS) as daemon:
            wait_until(lambda: "transaction.state.log.replication.factor" in caplog.text, "a complaint")
            assert not daemon.health.ready

"""What a daemon reads and writes, and how patient it is."""

from dataclasses import dataclass, field

from streamthresh.errors import InputError
from streamthresh.kafka.group_topics import TOPIC_NAME, GroupTopics
from streamthresh.kafka.partitioners import Partitioner
from streamthresh.records.decoder import Decoder


@dataclass(frozen=True, kw_only=True)
class DaemonConfig:
    """The options of `streamthresh run` that are not the estimator's. Times are in seconds."""

    input_topic: str
    output_topic: str
    group: str
    decoder: Decoder = field(default_factory=Decoder)
    dead_letter_topic: str | None = None
    dead_letter_payload: bool = True
    decisions_topic: str | None = None
    history_topic: str | None = None
    repartition: bool = False
    partitioner: Partitioner = "murmur2"
    replication_factor: int | None = None
    start_afresh: bool = False
    max_streams: int = 10_000
    expire_idle_after: float | None = None
    forget_idle: bool = False
    commit_interval: float = 0.1
    commit_timeout: float = 60.0
    session_timeout: float = 10.0

    def __post_init__(self) -> None:
        if self.forget_idle and self.expire_idle_after is None:
            raise InputError("--forget-idle needs --expire-idle-after")
        names = [self.input_topic, *self.own_topics]
        for name in names:
            if not TOPIC_NAME.fullmatch(name):
                raise InputError(f"{name!r} cannot name a topic: use up to 249 letters, digits and ._-")
            if names.count(name) > 1:
                raise InputError(f"the topic {name!r} is named for two purposes")

    @property
    def topics(self) -> GroupTopics:
        return GroupTopics(self.group)

    @property
    def longest_transaction(self) -> float:
        # Brokers refuse more than 15 minutes, unless they are told otherwise.
        return min(max(self.commit_timeout, self.session_timeout), 900)

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_topic or f"{self.input_topic}.dlq"

    @property
    def sources(self) -> list[str]:
        """The topics that are consumed. Partition p of all of them goes to one instance."""
        return [self.input_topic, self.topics.control] + [self.topics.repartition] * self.repartition

    @property
    def own_topics(self) -> list[str]:
        """The topics that are created where they are missing."""
        names = [self.output_topic, self.dead_letters, self.topics.changelog, self.topics.replies]
        return (
            names + self.sources[1:] + [name for name in (self.decisions_topic, self.history_topic) if name]
        )

"""One partition's streams, and what the changelog does not know about them yet."""

from collections.abc import Iterator

import msgspec

from streamthresh.daemon.changelog import SEEN, Snapshot, part_key
from streamthresh.daemon.config import DaemonConfig
from streamthresh.daemon.idle import IdleClock
from streamthresh.options import Settings
from streamthresh.pipeline import Pipeline
from streamthresh.threshold.journal import Journal
from streamthresh.updates import StreamId

Change = tuple[bytes, bytes | None]


class PartitionState:
    def __init__(self, snapshot: Snapshot, settings: Settings, config: DaemonConfig) -> None:
        """Takes the snapshot apart as it goes, so that the state is never in memory twice."""
        self.pipeline = Pipeline(settings, config.max_streams)
        self._journals: dict[StreamId, Journal] = {}
        self._backlog: list[Change] = []
        for stream_id in sorted(snapshot.parts, key=lambda stream_id: stream_id.record_key):
            journal = Journal.restore(
                stream_id, snapshot.parts.pop(stream_id), settings.for_stream(stream_id)
            )
            self._journals[stream_id], self.pipeline.streams[stream_id] = journal, journal.stream
            # New options can make stored parts obsolete, and embeddings must not wait for the next event.
            self._backlog += [(part_key(stream_id, part), value) for part, value in journal.changes()]
        self._counted = {stream_id: stream.pairs_seen for stream_id, stream in self.pipeline.streams.items()}
        self._forgotten_pairs = 0
        self.idle: IdleClock | None = None
        if config.expire_idle_after is not None:
            now = snapshot.checkpoint.idle_clock if snapshot.checkpoint else None
            self.idle = IdleClock(config.expire_idle_after, now, {} if now is None else snapshot.seen)

    @property
    def has_changes(self) -> bool:
        return bool(self._backlog or self.pipeline.touched)

    def expire_idle(self, timestamp: int) -> None:
        if self.idle is not None:
            for stream_id in self.idle.advance(timestamp, self.pipeline.streams):
                self.pipeline.streams[stream_id].expire()
                self.pipeline.touched.add(stream_id)

    def forget(self, stream_id: StreamId) -> None:
        stream = self.pipeline.streams.pop(stream_id)
        self.pipeline.touched.discard(stream_id)
        self._forgotten_pairs += stream.pairs_seen - self._counted.pop(stream_id, 0)
        if journal := self._journals.pop(stream_id, None):
            self._backlog += [
                (part_key(stream_id, part), None) for part, _ in [*journal.erase(), (SEEN, None)]
            ]
        if self.idle is not None:
            self.idle.drop(stream_id)

    def new_pairs(self) -> int:
        """How many pairs were counted since the last call. It must come before `changes`."""
        pairs, self._forgotten_pairs = self._forgotten_pairs, 0
        for stream_id in self.pipeline.touched:
            seen = self.pipeline.streams[stream_id].pairs_seen
            pairs += seen - self._counted.get(stream_id, 0)
            self._counted[stream_id] = seen
        return pairs

    def changes(self) -> Iterator[Change]:
        """The changelog records since the last call."""
        yield from self._backlog
        self._backlog.clear()
        for stream_id in self.pipeline.touched:
            if (journal := self._journals.get(stream_id)) is None:
                journal = self._journals[stream_id] = Journal(self.pipeline.streams[stream_id])
            for part, value in journal.changes():
                yield part_key(stream_id, part), value
        self.pipeline.touched.clear()
        if self.idle is not None:
            for stream_id in self.idle.changed:
                seen = self.idle.seen.get(stream_id)
                yield part_key(stream_id, SEEN), None if seen is None else msgspec.json.encode(seen)
            self.idle.changed.clear()

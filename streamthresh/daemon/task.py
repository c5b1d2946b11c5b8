"""Partition p of every source topic: its streams, its offsets, and its share of the next transaction.

Invariant: the outbox that is in flight and the current one together describe exactly the records between
`committed` and `offsets`. A task talks to no broker, so dropping it undoes whatever is not committed.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import msgspec
from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from streamthresh.daemon import changelog, routing
from streamthresh.daemon.dead_letters import dead_letter
from streamthresh.daemon.decisions import decisions, pair_ids
from streamthresh.daemon.intake import read
from streamthresh.daemon.lone_pairs import LonePairs
from streamthresh.daemon.orders import find_stream, steer
from streamthresh.daemon.outbox import Claim, Message, Outbox
from streamthresh.daemon.singles import Single
from streamthresh.daemon.state import PartitionState
from streamthresh.daemon.topics import Layout
from streamthresh.errors import InputError, Refusal
from streamthresh.events import Event
from streamthresh.kafka.orders import Order, Reply
from streamthresh.records import NO_TIMESTAMP
from streamthresh.threshold.stream import Stream
from streamthresh.updates import StreamId, Update

log = logging.getLogger(__name__)


class Task:
    def __init__(
        self, partition: int, layout: Layout, state: PartitionState, offsets: dict[TopicPartition, int]
    ) -> None:
        self.partition = partition
        self.state = state
        self.offsets = offsets
        self.committed: Mapping[TopicPartition, Claim | None] = {}  # the group's offsets, as last known
        self.topic_ids = dict(layout.topic_ids)  # of the topics that the offsets, state and updates are in
        self.outbox = Outbox()
        self._drained_offsets: dict[TopicPartition, int] | None = dict(offsets)
        self._in_flight: Outbox | None = None
        self._layout = layout
        self._config = layout.config
        self._refused = 0
        self.only_counts = not (self._config.repartition or self._config.decisions_topic or state.idle)
        self._lone_pairs = LonePairs(state.pipeline)
        self._streams_of_singles: defaultdict[type[Single], dict[Hashable, Stream]] = defaultdict(dict)

    @property
    def has_changes(self) -> bool:
        return self.offsets != self._drained_offsets or self.state.has_changes

    def insist_on_commit(self) -> None:
        self._drained_offsets = None

    def take_events(self, records: Sequence[ConsumerRecord], events: Sequence[Event | Refusal]) -> None:
        for record, event in zip(records, events, strict=True):
            self._take(record, event)
        self._move_past(records)

    def take_singles(self, records: Sequence[ConsumerRecord], singles: Sequence[Single]) -> None:
        """Does what `take_events` would. Only for a task that `only_counts`."""
        self._lone_pairs.release_all()
        pipeline, keyed = self.state.pipeline, self._layout.keyed
        known, touch = self._streams_of_singles[type(singles[0])], pipeline.touched.add
        for record, single in zip(records, singles, strict=True):
            # All that decides whether a single is accepted, and by which stream.
            address = (record.key if keyed or not single.key else None, single.key, single.model)
            if (stream := known.get(address)) is None:
                if accepted := self._take(record, read(record, self._layout)):
                    known[address] = pipeline.streams[accepted.stream]
                continue
            touch(stream.id)
            ts = record.timestamp if single.ts is None and record.timestamp != NO_TIMESTAMP else single.ts
            try:
                for update in stream.add_one(single.score, ts):
                    self._publish(update)
            except Refusal as refusal:
                self._refuse(record, refusal)
        self._move_past(records)

    def take_orders(self, records: Sequence[ConsumerRecord]) -> None:
        self._lone_pairs.release_all()
        for record in records:
            try:
                order = Order.from_json(record.value)
            except Refusal as refusal:
                self._refuse(record, refusal)
                continue
            if self._layout.home(order.key) == self.partition:
                try:
                    reply = Reply(id=order.id, result=self._obey(order, record.timestamp))
                except InputError as error:
                    reply = Reply(id=order.id, error=str(error))
                log.info("order %s for %r: %s", order.order, order.stream.record_key, reply.error or "done")
                self.outbox.put(
                    Message(self._config.topics.replies, msgspec.json.encode(reply), None, None, 0)
                )
        self._move_past(records)

    def drain(self, stamp: str = "", rewrite_bytes: float = math.inf) -> Outbox:
        """Everything since the last call: outputs, then state, then the offsets that they belong to."""
        self._lone_pairs.release_all()
        outbox, self.outbox = self.outbox, Outbox()
        outbox.tally["pairs",] += self.state.new_pairs()
        offsets = {source.topic: offset for source, offset in self.offsets.items()}
        checkpoint = self.state.checkpoint(offsets, self.topic_ids)
        topic, written = self._config.topics.changelog, 0
        for key, value in (
            *self.state.changes(rewrite_bytes),
            (changelog.CHECKPOINT_KEY, msgspec.json.encode(checkpoint)),
        ):
            outbox.put(Message(topic, value, key, None, self.partition))
            written += len(key) + len(value or b"")
        outbox.tally["changelog_bytes",] += written
        outbox.offsets = {source: Claim(offset, stamp) for source, offset in self.offsets.items()}
        self._drained_offsets, self._in_flight = dict(self.offsets), outbox
        return outbox

    def confirm(self) -> None:
        """The outbox that was in flight has committed."""
        if self._in_flight is not None:
            self.committed, self._in_flight = self._in_flight.offsets, None

    def reconcile(self, committed: Mapping[TopicPartition, Claim | None]) -> bool:
        """Learns from the group's offsets whether the last outbox committed. False if another moved them."""
        # Kafka deletes a topic's offsets with it.
        sources = [source for source in self.offsets if not self._is_lost(source.topic)]

        def are(claims: Mapping[TopicPartition, Claim | None]) -> bool:
            return bool(sources) and all(committed[source] == claims[source] for source in sources)

        if self._in_flight is not None and not are(self._in_flight.offsets):
            self._in_flight.merge(self.outbox)
            self.outbox, self._in_flight = self._in_flight, None
            self.insist_on_commit()
        self.confirm()
        is_valid, self.committed = are(self.committed), {source: committed[source] for source in self.offsets}
        return is_valid

    def make_up_for_lost_topics(self) -> None:
        for source in self.offsets:
            if self._is_lost(source.topic):
                log.warning("%s[%d] was made anew, and is read from its start", *source)
                self.offsets[source] = 0
        if self._is_lost(topic := self._config.topics.changelog):
            log.warning("%s[%d] was lost, and is written again from memory", topic, self.partition)
            self.outbox.keep(lambda message: message.topic != topic or message.value is None)
            self.state.write_again()
        if self._is_lost(topic := self._config.output_topic):
            log.warning("%r is new, so partition %d publishes its last updates again", topic, self.partition)
            waiting = {message.key for message in self.outbox.messages if message.topic == topic}
            for stream in self.state.pipeline.streams.values():
                if stream.latest is not None and stream.id.record_key.encode() not in waiting:
                    self._publish(stream.latest)
        if self.topic_ids != self._layout.topic_ids:
            self.topic_ids = dict(self._layout.topic_ids)
            self.insist_on_commit()

    def _is_lost(self, topic: str) -> bool:
        return topic in self.topic_ids and self.topic_ids[topic] != self._layout.topic_ids[topic]

    def _take(self, record: ConsumerRecord, event: Event | Refusal) -> Event | None:
        """Returns the event if it was accepted."""
        if isinstance(event, Refusal):
            self._refuse(record, event)
            return None
        try:
            if self._config.repartition and record.topic == self._config.input_topic:
                self.outbox.put(routing.wrap(record, event, self._layout, self.state.pipeline))
            else:
                self._count(record, event)
        except Refusal as refusal:
            self._refuse(record, refusal)
            return None
        return event

    def _count(self, record: ConsumerRecord, event: Event) -> None:
        may_wait = not (self.state.idle or self._config.decisions_topic)
        if may_wait and self._lone_pairs.hold(event):
            return
        for stream_id in self.state.expire_idle(event.stream, record.timestamp):
            self._forget(stream_id)
        if (topic := self._config.decisions_topic) and not event.reference:
            ids = pair_ids(event)
            judged = self.state.pipeline.judge(event)
            for message in decisions(topic, event, ids, judged):
                self.outbox.put(message)
            updates = judged.updates
        else:
            updates = self.state.pipeline.add(event)
        for update in updates:
            self._publish(update)
        self._lone_pairs.note_accepted(event)
        if self.state.idle:
            self.state.idle.notice(event.stream, record.timestamp)

    def _obey(self, order: Order, ts: int) -> Any:
        stream = find_stream(order, self.state.pipeline.streams)
        self.outbox.tally["orders", order.order] += 1
        if order.order == "inspect":
            return stream.inspect()
        if order.order == "forget":
            self._forget(stream.id)
            return {"key": order.key, "model": order.model, "forgotten": True}
        update = steer(order, stream, ts)
        self.state.pipeline.touched.add(stream.id)
        self._publish(update)
        return update

    def _forget(self, stream_id: StreamId) -> None:
        self.state.forget(stream_id)
        self._lone_pairs.forget(stream_id)
        self._streams_of_singles.clear()
        self.outbox.put(Message(self._config.output_topic, None, stream_id.record_key.encode()))

    def _publish(self, update: Update) -> None:
        self.outbox.put(
            Message(self._config.output_topic, update.to_json(), update.stream.record_key.encode())
        )
        self.outbox.tally["updates",] += 1

    def _refuse(self, record: ConsumerRecord, refusal: Refusal) -> None:
        self.outbox.put(dead_letter(record, refusal, self._layout))
        self.outbox.tally["refused", refusal.cause] += 1
        self._refused += 1
        if self._refused.bit_count() == 1:  # the 1st, 2nd, 4th and so on, so that a flood cannot fill the log
            where = f"{record.topic}[{record.partition}]@{record.offset}"
            log.warning(
                "refused %s (%d so far): %s: %.300r", where, self._refused, refusal.cause, str(refusal)
            )

    def _move_past(self, records: Sequence[ConsumerRecord]) -> None:
        last = records[-1]
        self.offsets[TopicPartition(last.topic, last.partition)] = last.offset + 1
        if last.topic == self._config.input_topic:
            self.outbox.tally["records",] += len(records)

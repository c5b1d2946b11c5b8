"""Events in, updates out: the one path that `fit`, `replay` and `run` share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamthresh.embedding import PairEncoder as PairEncoder
from streamthresh.embedding import embed as embed
from streamthresh.errors import Cause, Refusal
from streamthresh.events import DEFAULT_KEY, Event
from streamthresh.options import Metric, Options, Settings
from streamthresh.threshold.cross_pairs import subject_codes
from streamthresh.threshold.metrics import distances
from streamthresh.threshold.state import State
from streamthresh.threshold.stream import Pairs, Stream
from streamthresh.updates import MatchWhen, StreamId, Update

MAX_STREAMS = 100_000
_SIBLINGS = 16  # of a key's models, the newest that a further one is compared with


class Judged(NamedTuple):
    """An event's pairs, each with the threshold that was in force before it arrived."""

    stream: StreamId
    scores: np.ndarray
    thresholds: np.ndarray  # NaN where there was none
    seqs: np.ndarray  # 0 before the first update
    matches: np.ndarray
    updates: Sequence[Update]


class Streams(dict[StreamId, Stream]):
    """Also knows which models each key has had, so that a new stream finds its siblings at once."""

    def __init__(self) -> None:
        self._models: dict[str, tuple[str | None, ...]] = {}

    def __setitem__(self, stream_id: StreamId, stream: Stream) -> None:
        super().__setitem__(stream_id, stream)
        if stream_id.model not in (models := self._models.get(stream_id.key, ())):
            self._models[stream_id.key] = (*models[-_SIBLINGS:], stream_id.model)

    def of_key(self, key: str) -> list[Stream]:
        return [self[id] for model in self._models.get(key, ()) if (id := StreamId(key, model)) in self]


class Pipeline:
    """Routes each event to its stream. An event that raises `Refusal` has changed nothing.

    With `whole_file` it keeps every pair, and publishes only when `updates` is called.
    """

    def __init__(self, settings: Settings, max_streams: int = MAX_STREAMS, whole_file: bool = False) -> None:
        self.settings = settings
        self.max_streams = max_streams
        self.whole_file = whole_file
        self.streams = Streams()
        self.touched: set[StreamId] = set()  # the streams that changed since the caller last cleared this

    def add(self, event: Event) -> Sequence[Update]:
        # One score for a known stream is the daemon's hot path. A plain tuple finds a StreamId.
        if type(event.values) is float and not (
            event.reference or event.review or event.runners_up is not None
        ):
            stream = self.streams.get((event.key or DEFAULT_KEY, event.model))  # type: ignore[call-overload]
            if stream is not None and (stream.sign > 0) == (event.kind == "distance"):
                self._touch(stream, event.ts)
                return stream.add_one(event.values, event.ts)  # type: ignore[no-any-return]
        scores = self.scores(event)
        return self._feed(self._admit(event), event, scores)

    def judge(self, event: Event) -> Judged:
        """Adds an event of pairs, and also says how each of them was decided."""
        scores = self.scores(event)
        stream = self._admit(event)
        thresholds = np.full(len(scores), stream.threshold, np.float64)
        seqs = np.full(len(scores), stream.latest.seq if stream.latest else 0)
        first = stream.pairs_seen
        updates = self._feed(stream, event, scores)
        for update in updates:
            thresholds[update.pairs_seen - first :] = update.threshold
            seqs[update.pairs_seen - first :] = update.seq
        matches = stream.sign * scores < stream.sign * thresholds
        return Judged(stream.id, scores, thresholds, seqs, matches, updates)

    def updates(self) -> list[Update]:
        """Refits every stream now."""
        return [stream.refit(stream.last_ts) for stream in self.streams.values()]

    def scores(self, event: Event) -> np.ndarray:
        """The event's distances or similarities (N,). Changes nothing."""
        if event.kind == "inputs":
            raise Refusal(Cause.NO_ENCODER, "an event with `inputs` needs --encoder")
        if event.kind != "embeddings":
            return np.atleast_1d(np.asarray(event.values))
        metric = _metric(event, self._options(event.stream))
        if metric == "cosine" and not event.values.any(axis=-1).all():
            raise Refusal(Cause.NOT_FINITE, "an embedding of all zeros has no cosine distance")
        return distances(event.values[0], event.values[1], metric)

    def _options(self, stream_id: StreamId) -> Options:
        stream = self.streams.get(stream_id)
        return self.settings.for_stream(stream_id) if stream is None else stream.options

    def _admit(self, event: Event) -> Stream:
        stream_id = event.stream
        match_when: MatchWhen = "above" if event.kind == "similarity" else "below"
        if (stream := self.streams.get(stream_id)) is None:
            if len(self.streams) >= self.max_streams:
                raise Refusal(Cause.TOO_MANY_STREAMS, f"the limit of {self.max_streams:,} streams is reached")
            stream = self._new_stream(stream_id, match_when)
        if stream.state.match_when != match_when:
            rule = f"a match in this stream is {stream.state.match_when} the threshold"
            raise Refusal(Cause.WRONG_DIRECTION, f"{rule}, so it takes no {event.kind}")
        if event.kind == "embeddings" or event.dimension:
            _check_geometry(stream, event)
        self.streams[stream_id] = stream
        self._touch(stream, event.ts)
        return stream

    def _new_stream(self, stream_id: StreamId, match_when: MatchWhen) -> Stream:
        options = self.settings.for_stream(stream_id)
        # An anchor is a number on one model's scale. On another's it could admit everyone.
        is_taken = not self.settings.anchors_model(stream_id) and any(
            options.anchor in (sibling.options.anchor, sibling.state.others_anchor)
            for sibling in self.streams.of_key(stream_id.key)
        )
        state = State.first(options.match_when or match_when, options, options.anchor if is_taken else None)
        return Stream(stream_id, state, options, self.whole_file)

    def _touch(self, stream: Stream, ts: int | None) -> None:
        self.touched.add(stream.id)
        if ts is not None and (stream.last_ts is None or ts > stream.last_ts):
            stream.last_ts = ts

    @staticmethod
    def _feed(stream: Stream, event: Event, scores: np.ndarray) -> Sequence[Update]:
        if event.review is not None:
            return stream.add_review(event.review, event.values, event.ts)
        if event.reference:
            stream.add_references(scores)
            return ()
        if event.kind != "embeddings":
            return stream.add(Pairs(scores, runners_up=event.runners_up), event.ts)
        return stream.add(Pairs(scores, event.values, subject_codes(event.subject, len(scores))), event.ts)


def _metric(event: Event, options: Options) -> Metric:
    return event.metric or options.metric or "euclidean"


def _check_geometry(stream: Stream, event: Event) -> None:
    state, metric = stream.state, _metric(event, stream.options)
    dimension = event.dimension or event.values.shape[-1]
    if state.dimension not in (None, dimension):
        message = f"this stream's embeddings have {state.dimension} numbers, not {dimension}"
        raise Refusal(Cause.WRONG_DIMENSION, message)
    if stream.pairs_seen and state.metric not in (None, metric):
        raise Refusal(Cause.WRONG_METRIC, f"this stream's distances are {state.metric}, not {metric}")
    if state.source == "scores" or state.metric != metric:
        stream.adopt(dimension, metric, "encoder" if event.metric else "embeddings")


class Fitter(Pipeline):
    def __init__(self, settings: Settings, max_streams: int = MAX_STREAMS) -> None:
        super().__init__(settings, max_streams, whole_file=True)


def fit(events: Iterable[Event], settings: Settings) -> list[Update]:
    fitter = Fitter(settings)
    for event in events:
        fitter.add(event)
    return fitter.updates()

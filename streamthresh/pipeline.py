"""Events in, updates out: the one path that `fit`, `replay` and `run` share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from streamthresh.errors import Cause, Refusal
from streamthresh.events import DEFAULT_KEY, Event, check_embeddings, check_size
from streamthresh.options import Metric, Options, Settings
from streamthresh.threshold.metrics import distances
from streamthresh.threshold.state import State
from streamthresh.threshold.stream import Stream, WholeStream
from streamthresh.updates import MatchWhen, StreamId, Update

MAX_STREAMS = 100_000


class PairEncoder(Protocol):
    @property
    def model_id(self) -> str: ...
    @property
    def metric(self) -> Metric: ...
    @property
    def margin(self) -> float | None: ...
    @property
    def input_shape(self) -> tuple[int, ...]: ...

    def read(self, sides: Any) -> np.ndarray:
        """An event's `inputs` as an array (2, N, *input_shape). Raises `Refusal`."""

    def submit(self, pairs: Sequence[np.ndarray]) -> Callable[[], np.ndarray]:
        """Starts on the device at once. The result waits for the embeddings (2, N, E) of all the pairs."""


def embed(
    events: Sequence[Event | Refusal], encoder: PairEncoder | None
) -> Callable[[], list[Event | Refusal]]:
    """Starts turning `inputs` into `embeddings`, and returns the function that waits for the events."""
    results = list(events)
    batches: list[tuple[int, Event, np.ndarray]] = []
    for index, event in enumerate(events):
        if isinstance(event, Event) and event.kind == "inputs":
            try:
                batches.append((index, event, _read_inputs(event, encoder)))
            except Refusal as refusal:
                results[index] = refusal
    if encoder is None or not batches:
        return lambda: results
    wait = encoder.submit([pairs for _, _, pairs in batches])

    def finish() -> list[Event | Refusal]:
        ends = np.cumsum([pairs.shape[1] for _, _, pairs in batches])
        for (index, event, _), embeddings in zip(batches, np.split(wait(), ends[:-1], axis=1), strict=True):
            try:
                check_embeddings(embeddings)
                results[index] = msgspec.structs.replace(
                    event, kind="embeddings", values=embeddings, model=encoder.model_id, metric=encoder.metric
                )
            except Refusal as refusal:
                results[index] = refusal
        return results

    return finish


def _read_inputs(event: Event, encoder: PairEncoder | None) -> np.ndarray:
    if encoder is None:
        raise Refusal(Cause.NO_ENCODER, "an event with `inputs` needs --encoder")
    pairs = encoder.read(event.values)
    check_size(pairs.shape[1], event.subject)
    return pairs


class Judged(NamedTuple):
    """An event's pairs, each with the threshold that was in force before it arrived."""

    stream: StreamId
    scores: np.ndarray
    thresholds: np.ndarray  # NaN where there was none
    seqs: np.ndarray  # 0 before the first update
    matches: np.ndarray
    updates: Sequence[Update]


class Pipeline:
    """Routes each event to its stream. An event that raises `Refusal` has changed nothing."""

    _stream_type = Stream

    def __init__(self, settings: Settings, max_streams: int = MAX_STREAMS) -> None:
        self.settings = settings
        self.max_streams = max_streams
        self.streams: dict[StreamId, Stream] = {}
        self.touched: set[StreamId] = set()  # the streams that changed since the caller last cleared this

    def add(self, event: Event) -> Sequence[Update]:
        # One score for a known stream is the daemon's hot path. A plain tuple finds a StreamId.
        if type(event.values) is float and not event.reference:
            stream = self.streams.get((event.key or DEFAULT_KEY, event.model))  # type: ignore[call-overload]
            if stream is not None and (stream.sign > 0) == (event.kind == "distance"):
                self._touch(stream, event.ts)
                return stream.add_one(event.values, event.ts)  # type: ignore[no-any-return]
        scores = self.scores(event)
        return self._feed(self._admit(event), event, scores)

    def judge(self, event: Event) -> Judged:
        """Adds the event, and also says how each of its pairs was decided."""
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
            options = self.settings.for_stream(stream_id)
            stream = self._stream_type(
                stream_id, State.first(options.match_when or match_when, options), options
            )
        if stream.state.match_when != match_when:
            rule = f"a match in this stream is {stream.state.match_when} the threshold"
            raise Refusal(Cause.WRONG_DIRECTION, f"{rule}, so it takes no {event.kind}")
        if event.kind == "embeddings" or event.dimension:
            _check_geometry(stream, event)
        self.streams[stream_id] = stream
        self._touch(stream, event.ts)
        return stream

    def _touch(self, stream: Stream, ts: int | None) -> None:
        self.touched.add(stream.id)
        if ts is not None and (stream.last_ts is None or ts > stream.last_ts):
            stream.last_ts = ts

    @staticmethod
    def _feed(stream: Stream, event: Event, scores: np.ndarray) -> Sequence[Update]:
        if event.reference:
            stream.add_references(scores)
            return ()
        return stream.add(
            scores, event.ts, event.values if event.kind == "embeddings" else None, event.subject
        )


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
    """Keeps every pair, and fits each stream once, when asked."""

    _stream_type = WholeStream

    def updates(self) -> list[Update]:
        return [stream.refit(stream.last_ts) for stream in self.streams.values()]


def fit(events: Iterable[Event], settings: Settings) -> list[Update]:
    fitter = Fitter(settings)
    for event in events:
        fitter.add(event)
    return fitter.updates()

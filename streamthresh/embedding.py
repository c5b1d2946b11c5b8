"""Turns the `inputs` of events into `embeddings`, with whatever encoder it is given."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import msgspec
import numpy as np

from streamthresh.errors import Cause, Refusal
from streamthresh.events import Event, check_embeddings, check_size
from streamthresh.options import Metric

# Small image files can stand for large arrays. Past this many bytes of them, reading waits for the device.
MAX_WAITING_BYTES = 64 << 20


class PairEncoder(Protocol):
    @property
    def model_id(self) -> str: ...
    @property
    def metric(self) -> Metric: ...
    @property
    def margin(self) -> float | None: ...
    @property
    def texts_cut(self) -> int:
        """How many of the texts read so far were longer than the model takes."""

    @property
    def items_encoded(self) -> int:
        """How many items have gone through the network so far."""

    @property
    def items_reused(self) -> int:
        """How many items so far were repeats, whose embedding was at hand."""

    def read(self, sides: Any) -> np.ndarray:
        """An event's `inputs` as an array (2, N, ...) of prepared items. Raises `Refusal`."""

    def submit(self, pairs: Sequence[np.ndarray]) -> Callable[[], np.ndarray]:
        """Starts on the device at once. The result waits for the embeddings (2, N, E) of all the pairs."""


def embed(
    events: Sequence[Event | Refusal], encoder: PairEncoder | None
) -> Callable[[], list[Event | Refusal]]:
    """Starts turning `inputs` into `embeddings`, and returns the function that waits for the events."""
    results = list(events)
    waiting: list[tuple[int, Event, np.ndarray]] = []
    waiting_bytes = 0
    for index, event in enumerate(events):
        if isinstance(event, Event) and event.kind == "inputs":
            try:
                pairs = _read_inputs(event, encoder)
            except Refusal as refusal:
                results[index] = refusal
                continue
            waiting.append((index, event, pairs))
            waiting_bytes += pairs.nbytes
            if waiting_bytes > MAX_WAITING_BYTES:
                _submit(waiting, encoder, results)()
                waiting, waiting_bytes = [], 0
    return _submit(waiting, encoder, results)


def _read_inputs(event: Event, encoder: PairEncoder | None) -> np.ndarray:
    if encoder is None:
        raise Refusal(Cause.NO_ENCODER, "an event with `inputs` needs --encoder")
    pairs = encoder.read(event.values)
    check_size(pairs.shape[1], event.subject)
    return pairs


def _submit(
    waiting: list[tuple[int, Event, np.ndarray]], encoder: PairEncoder | None, results: list[Event | Refusal]
) -> Callable[[], list[Event | Refusal]]:
    """The function that it returns puts each embedded event at its index in `results`."""
    if encoder is None or not waiting:
        return lambda: results
    wait = encoder.submit([pairs for _, _, pairs in waiting])
    ends = np.cumsum([pairs.shape[1] for _, _, pairs in waiting])
    events = {index: event for index, event, _ in waiting}

    def finish() -> list[Event | Refusal]:
        for (index, event), values in zip(events.items(), np.split(wait(), ends[:-1], axis=1), strict=True):
            try:
                check_embeddings(values)
                results[index] = msgspec.structs.replace(
                    event, kind="embeddings", values=values, model=encoder.model_id, metric=encoder.metric
                )
            except Refusal as refusal:
                results[index] = refusal
        return results

    return finish

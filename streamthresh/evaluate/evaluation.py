"""Runs both methods over the same events, and compares them with thresholds that labels would give."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from streamthresh.evaluate.answer import answer
from streamthresh.evaluate.figures import Figures, Mode, pooled
from streamthresh.evaluate.ledger import Ledger
from streamthresh.evaluate.scoring import score_stream
from streamthresh.events import Event
from streamthresh.files.labels import UNLABELLED, read_labels
from streamthresh.options import Method, Settings
from streamthresh.pipeline import Pipeline
from streamthresh.threshold.stream import Stream
from streamthresh.updates import StreamId, Update

# All streams share one budget of sampled pairs, within these bounds for each.
_SAMPLED_PAIRS = 2_000_000
_FEWEST_SAMPLED, _MOST_SAMPLED = 1_000, 200_000


class Result(NamedTuple):
    """The figures, and what the report draws its pictures from."""

    figures: Figures
    ledgers: Mapping[StreamId, Ledger]


class Evaluation:
    """Stands in for a `Pipeline`, of the whole file in mode `fit`, and gives the same updates.

    `fixed` names further thresholds to compare, such as the training margin.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        fixed: Mapping[str, float] | None = None,
        calibration_pairs: int = 1000,
        mode: Mode = "replay",
    ) -> None:
        whole_file = mode == "fit"
        self._pipelines: dict[Method, Pipeline] = {
            "auto": Pipeline(settings.replace(method="auto"), whole_file=whole_file),
            "valley": Pipeline(
                settings.replace(method="valley", objective="balanced"), whole_file=whole_file
            ),
        }
        self._settings, self._fixed, self._calibration_pairs = settings, dict(fixed or {}), calibration_pairs
        self._mode, self._fitted = mode, False
        self._ledgers: dict[StreamId, Ledger] = {}
        self._capacity = _MOST_SAMPLED

    @property
    def streams(self) -> dict[StreamId, Stream]:
        """Each stream, as the method of its own settings has it."""
        return {
            id: self._pipelines[ledger.options.method].streams[id] for id, ledger in self._ledgers.items()
        }

    def add(self, event: Event) -> Sequence[Update]:
        # The pipelines differ only in their method, so the first refuses whatever the second would.
        published = {method: pipeline.add(event) for method, pipeline in self._pipelines.items()}
        ledger = self._ledger(event.stream)
        for method, updates in published.items():
            for update in updates:
                self._ledger(update.stream).note(method, update)
        if not (event.reference or event.review):
            single = isinstance(event.values, float)
            scores = [event.values] if single else self._pipelines["auto"].scores(event).tolist()
            try:
                labels = read_labels(event.same, len(scores))
            except ValueError:
                labels = [UNLABELLED] * len(scores)
            ledger.add(scores, labels, self._capacity)
        return published[ledger.options.method]

    def updates(self) -> list[Update]:
        """In mode `fit`, each stream's one update. Call after the last event."""
        if not self._fitted:
            self._fitted = True
            for method, pipeline in self._pipelines.items():
                for update in pipeline.updates() if pipeline.whole_file else ():
                    self._ledger(update.stream).histories[method].add(update)
        return [stream.latest for stream in self.streams.values() if stream.latest]

    def finish(self, warnings: Iterable[str] = ()) -> Result:
        """Call once, after the last event."""
        self.updates()
        for ledger in self._ledgers.values():
            ledger.flush(self._capacity)
        streams = [score_stream(stream, ledger, self._mode) for stream, ledger in self._ledgers.items()]

        baselines = {stream.baseline for stream in streams if stream.baseline}
        if len(baselines) > 1:
            baselines = {"frozen"}
            for stream in streams:
                if stream.baseline:
                    stream.rules["frozen"] = stream.rules[stream.baseline]
        compared = [s for s in streams if s.baseline] or [s for s in streams if s.auc is not None]
        figures = Figures(
            mode=self._mode,
            method=self._settings.defaults.method,
            objective=self._settings.defaults.objective,
            baseline=next(iter(baselines), None),
            pairs=sum(stream.pairs for stream in streams),
            compared_streams=len(compared),
            matches=sum(stream.matches for stream in compared),
            non_matches=sum(stream.non_matches for stream in compared),
            rules=pooled(compared),
            warnings=list(warnings),
            streams=streams,
        )
        return Result(msgspec.structs.replace(figures, answer=answer(figures)), self._ledgers)

    def _ledger(self, stream: StreamId) -> Ledger:
        if stream in self._ledgers:
            return self._ledgers[stream]
        # A stream's own options can differ from its settings: it may not have inherited the anchor.
        own = self._pipelines[self._settings.for_stream(stream).method].streams[stream]
        options = own.options
        fixed = self._fixed | ({} if options.anchor is None else {"anchor": options.anchor})
        self._ledgers[stream] = Ledger(options, own.sign, fixed, self._calibration_pairs)
        # Halving keeps this rare, and reaches the streams that have fallen silent too.
        if self._capacity > _FEWEST_SAMPLED and self._capacity * len(self._ledgers) > _SAMPLED_PAIRS:
            self._capacity = max(self._capacity // 2, _FEWEST_SAMPLED)
            for ledger in self._ledgers.values():
                ledger.flush(self._capacity)
        return self._ledgers[stream]

"""Everything about a stream that is not on a tape. This is a stored format: see `journal.py`."""

from typing import Literal

import msgspec

from streamthresh.errors import InputError
from streamthresh.options import Metric, Options
from streamthresh.threshold.auto import Memory
from streamthresh.threshold.mixture import Mixture
from streamthresh.updates import MatchWhen, Update

Source = Literal["scores", "embeddings", "encoder"]


class State(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Thresholds here are in the stream's own units; `mixture` and `memory` are in distances."""

    match_when: MatchWhen
    metric: Metric | None = None
    dimension: int | None = None
    source: Source = "scores"  # an encoder brings its own metric; embeddings take the settings'
    # What the fit below was made for, to notice changed options after a restart.
    aim: tuple[str, str, float | None]

    regime_start: int = 0  # the first pair since the last drift, reset or expiry
    emptied_at: int = 0  # the pair count at the last reset or expiry
    watched_since: int = 0
    cold_fit_at: int = 0  # the pair count when EM last started afresh
    mixture: Mixture | None = None
    memory: Memory = Memory()

    threshold: float | None = None  # the estimator's, which keeps working underneath a pin
    pinned: float | None = None
    stale: bool = False
    latest: Update | None = None

    @classmethod
    def first(cls, match_when: MatchWhen, options: Options) -> "State":
        return cls(
            match_when=match_when,
            metric=options.metric,
            dimension=options.dimension,
            aim=_aim(options),
            threshold=options.fallback,
        )

    def under(self, options: Options) -> "State":
        """This state carried over to options that may have changed since it was stored."""
        metric = {"scores": options.metric, "embeddings": options.metric or "euclidean"}.get(self.source)
        fixed = {"match_when": options.match_when, "dimension": options.dimension, "metric": metric}
        for name, wanted in fixed.items():
            stored = getattr(self, name)
            if None not in (stored, wanted) and stored != wanted:
                raise InputError(f"its stored window has {name} {stored}, and the settings now say {wanted}")
        state = self if self.metric or not metric else msgspec.structs.replace(self, metric=metric)
        if self.aim != _aim(options):
            state = msgspec.structs.replace(state, aim=_aim(options), mixture=None, memory=Memory())
        if options.anchor not in (None, self.aim[2]):
            # A new anchor vouches for the traffic of today.
            return msgspec.structs.replace(state, threshold=options.anchor, stale=False)
        if state.threshold is None and options.fallback is not None:
            return msgspec.structs.replace(state, threshold=options.fallback)
        return state


def _aim(options: Options) -> tuple[str, str, float | None]:
    return options.method, options.objective, options.anchor

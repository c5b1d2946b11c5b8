"""The threshold update: the message that subscribers read."""

from enum import StrEnum
from typing import Literal, NamedTuple

import msgspec

MatchWhen = Literal["below", "above"]
Status = Literal["ok", "holding", "warming_up"]


class Reason(StrEnum):
    """Why a status is not `ok`. Later releases may add words, so `Update.reason` is a plain string."""

    TOO_FEW_PAIRS = "too_few_pairs"
    NO_VALLEY = "no_valley"
    ONE_CLASS = "one_class"
    AMBIGUOUS = "ambiguous"
    POOR_SEPARATION = "poor_separation"
    MIX_SHIFT = "mix_shift"
    TAIL_UNKNOWN = "tail_unknown"
    PINNED = "pinned"


class StreamId(NamedTuple):
    """A key and a model together name a stream."""

    key: str
    model: str | None

    @property
    def record_key(self) -> str:
        """The key of this stream's records on the output topic.

        >>> StreamId("lobby/2", "faces-v3").record_key
        'lobby%2F2/faces-v3'
        """
        return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in self if part is not None)

    @classmethod
    def from_record_key(cls, record_key: str) -> "StreamId":
        key, *model = (part.replace("%2F", "/").replace("%25", "%") for part in record_key.split("/", 1))
        return cls(key, model[0] if model else None)


class Estimated(msgspec.Struct, frozen=True):
    """Label-free estimates for the window, at the published threshold. Null where there is none."""

    match_share: float | None = None
    fmr: float | None = None
    fnmr: float | None = None


class Component(msgspec.Struct, frozen=True):
    """One Gaussian of the fitted mixture, in the stream's own units."""

    weight: float
    mean: float
    std: float


class Update(msgspec.Struct, frozen=True, kw_only=True):
    """A stream's threshold and what it rests on. It rules from the pair after `pairs_seen` on."""

    schema: int = 1
    key: str
    model: str | None
    seq: int
    pairs_seen: int
    ts: int | None
    status: Status
    reason: str | None
    threshold: float | None
    match_when: MatchWhen
    metric: str | None
    method: str
    objective: str
    window: int
    drift: bool
    limited: bool
    interval: tuple[float, float] | None
    estimated: Estimated
    # The data drifted and have not supported a threshold since: this one may admit everyone.
    stale: bool = False
    # The matches' component, then the non-matches'. Empty while there is no fit.
    components: tuple[Component, ...] = ()
    # The operator's order that caused this update, if one did.
    order: str | None = None

    @property
    def stream(self) -> StreamId:
        return StreamId(self.key, self.model)

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, payload: bytes | str) -> "Update":
        return msgspec.json.decode(payload, type=cls)


def is_match(score: float, threshold: float | None, match_when: MatchWhen) -> bool:
    """Both directions are strict: a tie is no match, and neither is anything without a threshold."""
    if threshold is None:
        return False
    return bool(score < threshold if match_when == "below" else score > threshold)

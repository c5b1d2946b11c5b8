"""Finds the streams that have gone quiet, by the timestamps of their partition's records.

Time moves in ticks, and only at a record, so a restarted daemon expires the same windows at the same
places as an unbroken one. A stream is found within two ticks of its limit, and never before it.
"""

from collections.abc import Iterable

from streamthresh.updates import StreamId

_TICKS = 16


class IdleClock:
    def __init__(self, limit_seconds: float, now: int | None, seen: dict[StreamId, int]) -> None:
        self._limit = int(limit_seconds * 1000)
        self._tick = max(self._limit // _TICKS, 1)
        self.now = now  # the start of the current tick, in milliseconds
        self.seen = seen  # the tick of each stream's last event, until it expires
        self.changed: set[StreamId] = set()  # in `seen`, since the caller last cleared this

    def advance(self, timestamp: int, streams: Iterable[StreamId]) -> list[StreamId]:
        """Moves on to a record's time, and returns the streams that expire there."""
        if self.now is not None and timestamp < self.now + self._tick:
            return []
        started, self.now = self.now is not None, timestamp - timestamp % self._tick
        if not started:
            for stream in streams:
                self.notice(stream)
        idle = [stream for stream, seen in self.seen.items() if self.now - seen >= self._limit + self._tick]
        for stream in idle:
            self.drop(stream)
        return idle

    def notice(self, stream: StreamId) -> None:
        if self.now is not None and self.seen.get(stream) != self.now:
            self.seen[stream] = self.now
            self.changed.add(stream)

    def drop(self, stream: StreamId) -> None:
        self.seen.pop(stream, None)
        self.changed.add(stream)

"""What the probes ask. No key's status has a say in it."""

import time


class Health:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._beaten = time.monotonic()
        self.ready = False  # in the group, with every partition restored, and in reach of the brokers
        self.committing = False

    def beat(self, ready: bool) -> None:
        self._beaten, self.ready = time.monotonic(), ready

    @property
    def seconds_since_beat(self) -> float:
        return time.monotonic() - self._beaten

    @property
    def alive(self) -> bool:
        """The loop still turns, if only to wait for a broker."""
        return self.seconds_since_beat < self._patience

"""The topics that are named after a group of daemons."""

import re
from dataclasses import dataclass

from streamthresh.errors import InputError

TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True)
class GroupTopics:
    group: str

    def __post_init__(self) -> None:
        if not TOPIC_NAME.fullmatch(self.repartition) or not self.group:
            raise InputError(f"the group {self.group!r} names topics, so use only letters, digits and ._-")

    @property
    def changelog(self) -> str:
        return f"{self.group}.changelog"

    @property
    def control(self) -> str:
        return f"{self.group}.control"

    @property
    def replies(self) -> str:
        return f"{self.group}.replies"

    @property
    def repartition(self) -> str:
        return f"{self.group}.repartition"

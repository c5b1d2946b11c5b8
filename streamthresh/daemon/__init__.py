"""`streamthresh run`: the pipeline between Kafka topics, exactly once.

thread, loop     start and stop; poll, count, commit
group, intake    which partitions are ours; their records as events (singles: the short cut)
task             one partition's streams, and what its next transaction will hold
commit           the order of a transaction's steps
recovery         a task rebuilt from the changelog
"""

from streamthresh.daemon.config import DaemonConfig
from streamthresh.daemon.thread import Daemon

__all__ = ["Daemon", "DaemonConfig"]

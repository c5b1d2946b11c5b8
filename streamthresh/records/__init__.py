"""Other people's records as events. The daemon and the readers of files share this one step."""

from streamthresh.records.decoder import NO_TIMESTAMP, Decoder

__all__ = ["NO_TIMESTAMP", "read_record"]

read_record = Decoder().read_record  # for records that need no mapping and no registry

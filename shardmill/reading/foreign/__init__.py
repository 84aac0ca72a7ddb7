"""Other people's TFRecords: finding them, understanding them from their bytes, checking them."""

from shardmill.reading.foreign.records import ForeignRecords, Scanned, infer_records
from shardmill.reading.foreign.validate import validate_records

__all__ = ["ForeignRecords", "Scanned", "infer_records", "validate_records"]

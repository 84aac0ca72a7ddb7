"""Other people's TFRecords: finding them, understanding them from their bytes, checking them."""

from shardmill.inspecting.foreign.records import ForeignRecords, Scanned, infer_records
from shardmill.inspecting.foreign.validate import validate_records

__all__ = ["ForeignRecords", "Scanned", "infer_records", "validate_records"]

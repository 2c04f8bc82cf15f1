"""The record of a comparison: versioned, strict JSON from which it can be rerun and checked."""

from selreport.record.build import build_record
from selreport.record.call import call_text
from selreport.record.text import embedded, write_json

__all__ = ["build_record", "call_text", "embedded", "write_json"]

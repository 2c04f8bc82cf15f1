"""A fitted model as JSON with no rows in it. `docs/handover.md` describes the format.

Every later release must open every earlier file, so a name in these modules' tables never changes.
"""

from selreport.record.saved.model import SavedModel, load, save

__all__ = ["SavedModel", "load", "save"]

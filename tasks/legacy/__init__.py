"""The jobs of the original bot. The rest of the code uses only the names that are listed here."""

from tasks.legacy.adopt import take_over_finished, take_over_unreported
from tasks.legacy.original_jobs import build_of, may_be_unreported
from tasks.legacy.saved_diff import leads_to_head

__all__ = [
    "build_of",
    "leads_to_head",
    "may_be_unreported",
    "take_over_finished",
    "take_over_unreported",
]

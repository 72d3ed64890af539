from dataclasses import replace

from tools.history.filters import Filters
from tools.history.listing import counts_page_cache, job_fields
from tools.history.store import HistoryStore
from tools.slurm.record import JobRecord


def test_the_history_remembers_whose_memory_includes_page_cache():
    flagged = JobRecord("1", submit=1, peak_memory_bytes=9, memory_includes_cache=True)
    imported_later = replace(flagged, memory_includes_cache=None, name="copy")

    with HistoryStore(":memory:") as store:
        store.add([flagged, JobRecord("2", submit=2), imported_later])

        listed = job_fields(store, Filters(), ["memory_includes_cache"])
        assert [each["memory_includes_cache"] for each in listed] == [True, None]
        assert store.attempts(1) == [replace(flagged, name="copy")]
        assert [counts_page_cache(store, Filters(job=n)) for n in (1, 2)] == [True, False]

"""The enrolled identities whose pairwise scores are measured."""

import zlib
from bisect import bisect_left

MAX_COHORT_SIZE = 512


class Cohort:
    """All keys, or in a large gallery a sample that does not depend on the insertion order."""

    def __init__(self) -> None:
        self._sorted_entries: list[tuple[int, str]] = []

    @property
    def keys(self) -> list[str]:
        return [key for _, key in self._sorted_entries[:MAX_COHORT_SIZE]]

    def put(self, key: str) -> bool:
        """Return whether `key` is in the cohort."""
        entry = _compute_sort_key(key)
        index = bisect_left(self._sorted_entries, entry)
        if self._sorted_entries[index : index + 1] != [entry]:
            self._sorted_entries.insert(index, entry)
        return index < MAX_COHORT_SIZE

    def remove(self, key: str) -> bool:
        """Return whether `key` was in the cohort."""
        index = bisect_left(self._sorted_entries, _compute_sort_key(key))
        del self._sorted_entries[index]
        return index < MAX_COHORT_SIZE


def _compute_sort_key(key: str) -> tuple[int, str]:
    return zlib.crc32(key.encode(errors="replace")), key

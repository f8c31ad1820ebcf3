"""How much memory there is."""

import math
import mmap
import sys
from functools import cache
from pathlib import Path

_USABLE_SHARE = 0.8
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB")
_SMALL_BYTES = 400e6  # which is usable even in a container of half a gigabyte


def fits(n_bytes: float) -> bool:
    """Whether so many bytes are within `usable_bytes`. A small need is settled without the time to load DuckDB."""
    return n_bytes <= _SMALL_BYTES or n_bytes <= usable_bytes()


@cache
def usable_bytes() -> float:
    """Return DuckDB's limit, which is four fifths of what the machine or the container has."""
    import duckdb

    with duckdb.connect() as database:
        count, unit = database.sql("SELECT current_setting('memory_limit')").fetchall()[0][0].split()
    return float(count) * 1024 ** _UNITS.index(unit)


def free_bytes() -> float:
    """Return the memory that this process could still take, in its machine or container and under any ulimit."""
    total = usable_bytes() / _USABLE_SHARE  # first, since loading DuckDB takes address space too
    mapped, resident, data = _bytes_in_use()
    free = total - resident
    if sys.platform != "win32":
        import resource

        for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
            limit = resource.getrlimit(kind)[0]
            free = min(free, math.inf if limit == resource.RLIM_INFINITY else limit - used)
    return max(free, 0.0)


def _bytes_in_use() -> tuple[int, int, int]:
    """Return the process's address space, resident memory and data. They are 0 on systems other than Linux."""
    try:
        pages = Path("/proc/self/statm").read_text().split()
    except OSError:
        return 0, 0, 0
    mapped, resident, data = (int(pages[field]) * mmap.PAGESIZE for field in (0, 1, 5))
    return mapped, resident, data


def size_text(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.1f} MB"

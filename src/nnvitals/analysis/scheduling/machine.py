"""The cores and memory that this process may use. A container may have less than its host."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from pathlib import Path

from nnvitals.errors import InputError

_ROOT = Path("/")
_MAX_DEFAULT_WORKERS = 16  # more mostly add memory
_SIZE = re.compile(r"(\d+\.?\d*(?:e\d+)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_settings("cpu", "cpu.max"),
        *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min(cores or 1, _MAX_DEFAULT_WORKERS, *(math.ceil(quota / per) for quota, per in quotas))


def memory_limit() -> int:
    limits = [*_settings("memory", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    physical = sys.maxsize
    with suppress(AttributeError, ValueError):  # Windows does not say
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(limit for (limit,) in limits)])


def memory_in_use() -> int:
    """What this process holds already, such as a live model."""
    with suppress(OSError):
        resident, of_files = map(int, (_ROOT / "proc/self/statm").read_text().split()[1:3])
        return (resident - of_files) * os.sysconf("SC_PAGE_SIZE")
    return 0


def parse_size(size: object) -> int:
    """Bytes, from a number or from text such as "4GB" or "512MiB"."""
    value = 0.0
    if isinstance(size, Real) and not isinstance(size, bool):
        value = float(size)
    elif isinstance(size, str) and (match := _SIZE.fullmatch(size.strip())):
        power = " kmgt".index((match[2] or " ").lower())
        value = float(match[1]) * (1024 if match[3] else 1000) ** power
    if not 1 <= value < math.inf:
        raise InputError(
            f'the memory limit must be a size, such as "4GB" or "500MB"; got {size!r}.'
        )
    return round(value)


def format_size(size: int) -> str:
    size = round(float(f"{size:.3g}"))
    power = min((len(str(size)) - 1) // 3, 4)
    return f"{size / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def _settings(controller: str, *names: str) -> Iterator[list[int]]:
    """The limits that this process's control group, of either version, and its parents set."""
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents):
                folder = _ROOT / "sys/fs/cgroup" / (controllers and controller) / level
                with suppress(OSError, ValueError):  # "max" and -1 both mean no limit
                    numbers = [
                        int(n) for name in names for n in (folder / name).read_text().split()
                    ]
                    if min(numbers) > 0:
                        yield numbers

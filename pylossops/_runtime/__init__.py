"""Threads, instruction set and result cache: their settings at import, and afterwards."""

import operator
import os
import threading
from typing import Any

from .. import _lossops, cuda
from .._version import VERSION
from .cpu_count import usable_cpus

__all__ = ["empty_cache", "get_num_threads", "info", "set_num_threads"]

_DEFAULT_CACHE_MB = 1024
_LARGEST_SETTING = 2**31 - 1


def set_num_threads(n: int) -> None:
    """Sets how many threads a call may use, in the whole process. Results do not depend on it.

    Raises TypeError unless ``n`` is an integer, and ValueError unless it is at least 1.

    >>> before = get_num_threads()
    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(before)
    """
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"set_num_threads(): n is {n!r}, expected an integer")
    if not 1 <= operator.index(n) <= _LARGEST_SETTING:
        raise ValueError(f"set_num_threads(): n is {n}, expected 1 to {_LARGEST_SETTING}")
    _lossops.set_threads(n)


def get_num_threads() -> int:
    """How many threads a call may use.

    The default is ``PYLOSSOPS_NUM_THREADS``, else ``OMP_NUM_THREADS``, else the number of CPUs
    that the process's affinity and control group allow.

    >>> get_num_threads() >= 1
    True
    """
    return _lossops.get_threads()


def empty_cache() -> None:
    """Frees the memory that is kept for reuse by large results. ``PYLOSSOPS_CACHE_MB`` caps it.

    >>> empty_cache()
    """
    _lossops.free_cache()


def info() -> dict[str, Any]:
    """How the library runs here: ``version``, ``isa``, ``threads`` and ``cuda_built``.

    >>> info()["isa"] in ("avx512", "avx2", "generic")
    True
    """
    return {
        "version": VERSION,
        "isa": _isa,
        "threads": get_num_threads(),
        "cuda_built": cuda.is_built(),
    }


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _whole_number(text: str, least: int) -> int | None:
    text = text.strip()
    return int(text) if text.isdecimal() and least <= int(text) <= _LARGEST_SETTING else None


def _own_setting(name: str, least: int) -> int | None:
    text = os.environ.get(name, "")
    value = _whole_number(text, least)
    if text and value is None:
        raise ValueError(f"{name} is {text!r}, expected a whole number of at least {least}")
    return value


def _default_threads() -> int:
    # OpenMP's variable may list a count per level of nesting, and its mistakes are not ours.
    openmp = _whole_number(os.environ.get("OMP_NUM_THREADS", "").split(",")[0], 1)
    return _own_setting("PYLOSSOPS_NUM_THREADS", 1) or openmp or usable_cpus()


def _choose_isa() -> str:
    cap = os.environ.get("PYLOSSOPS_ISA", "")
    chosen = _lossops.use_isa(cap.strip().lower() or None)
    if chosen is None:
        raise ValueError(f"PYLOSSOPS_ISA is {cap!r}, expected 'avx512', 'avx2' or 'generic'")
    return chosen


def _register_with_threadpoolctl() -> None:
    try:
        from threadpoolctl import LibController, register
    except ImportError:  # not installed, or too old to be extended
        return

    class Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "pylossops"
        filename_prefixes = ("_lossops",)
        check_symbols = ("pylossops_thread_limit",)

        def get_num_threads(self) -> int:
            return get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            set_num_threads(max(num_threads, 1))

        def get_version(self) -> str:
            return VERSION

    register(Controller)


_isa = _choose_isa()
set_num_threads(_default_threads())
_cache_mb = _own_setting("PYLOSSOPS_CACHE_MB", 0)
_lossops.limit_cache((_DEFAULT_CACHE_MB if _cache_mb is None else _cache_mb) << 20)
_register_with_threadpoolctl()

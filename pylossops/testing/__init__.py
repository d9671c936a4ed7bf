"""Checks for numerical code, yours or ours. See docs/checking.md."""

from ._cases import cases
from ._gradcheck import gradcheck
from ._inputs import Case
from ._matches import assert_matches
from ._ulp import assert_ulp, ulp_error

__all__ = ["Case", "assert_matches", "assert_ulp", "cases", "gradcheck", "ulp_error"]

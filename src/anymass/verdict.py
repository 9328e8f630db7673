"""The outcome of a statistical check, and the p-value below which a check fails."""

from typing import Literal

Verdict = Literal["passed", "failed", "not testable"]

FAILS_BELOW = 0.00135
"""The one-sided p-value of three standard deviations."""

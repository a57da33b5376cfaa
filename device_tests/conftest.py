"""Suites that run on whatever --device names."""

from tests.conftest import shared

__all__ = ["shared"]

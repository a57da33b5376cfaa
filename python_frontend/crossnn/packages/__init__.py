"""Finished builds as SDK packages and firmware images."""

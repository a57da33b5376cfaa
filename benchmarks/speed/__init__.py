"""Speed without Arm hardware: exact instruction counts, modelled cycles and simulated caches.

docs/performance.md has the method and its blind spots. Start with `python -m benchmarks.speed --help`.
"""

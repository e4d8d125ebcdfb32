"""Helpers for tests and benchmarks. Nothing here imports `benchmarks`."""

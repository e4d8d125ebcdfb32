"""Metrics with confidence intervals, and the gate that a new version must pass."""

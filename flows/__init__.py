"""Prefect flows. They order the steps, and hold no maths."""

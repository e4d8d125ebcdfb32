"""Traces decisions to models and models to data, and checks that none of it was altered."""

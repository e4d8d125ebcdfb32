"""Reads the layouts and file formats that users import."""

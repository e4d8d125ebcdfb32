"""Helpers that every layer of the library uses. They import only `kithface.errors`."""

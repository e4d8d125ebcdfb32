"""The commands. Each parses its arguments, calls a use case or the service, and formats the result.

Imports are inside the functions, so that a command loads only the libraries that it needs.
"""

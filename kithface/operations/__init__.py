"""Use cases. A command, a route or a flow calls one and formats its result."""

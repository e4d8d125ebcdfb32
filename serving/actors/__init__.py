"""Named Ray actors, each with a typed client."""

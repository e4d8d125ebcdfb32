"""The identification service: Ray Serve deployments, identity actors and the HTTP API."""

"""The one loop from a request to an accepted result, and the routes that feed it."""

"""The helper's server."""

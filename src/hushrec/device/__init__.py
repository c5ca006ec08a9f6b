"""One person's device: the local store, the personal server and the HTTP client."""

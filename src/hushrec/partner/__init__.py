"""The two-company protocols, as message in, message out."""

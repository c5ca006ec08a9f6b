"""The device's role, as message in, message out."""

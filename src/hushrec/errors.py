"""Errors that a caller can act on. Each message gives a cause and a next step, never a secret."""


class HushrecError(Exception):
    """The base of every expected failure. The command line prints it and exits with status 2."""


class InputError(HushrecError, ValueError):
    """A file, value or setting that the caller gave cannot be used."""


class FormatError(HushrecError, ValueError):
    """Stored or received bytes are damaged, of another kind or of an unknown version."""


class WrongKeyError(HushrecError):
    """A ciphertext, seal or signature belongs to another key."""

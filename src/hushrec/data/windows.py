"""Owner-only files on Windows, where an access control list does the work of mode bits."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_uint32, c_void_p
from typing import Any

# Protected from inheritance (P), with full access (FA) for the owner (OW) and nobody else.
_FILE = "D:P(A;;FA;;;OW)"
# What is made in the folder, such as SQLite's journal, inherits the same (OICI).
_FOLDER = "D:P(A;OICI;FA;;;OW)"

_SDDL_REVISION = 1
_DACL_SECURITY_INFORMATION = 4
_GENERIC_WRITE = 0x4000_0000
_CREATE_NEW = 1
_FILE_ATTRIBUTE_NORMAL = 0x80
_INVALID_HANDLE = c_void_p(-1).value

_system: Any = ctypes  # Its Windows half is unknown to type checkers elsewhere.


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("length", c_uint32), ("descriptor", c_void_p), ("inherit", c_int))


def create_restricted(path: str | os.PathLike[str]) -> None:
    """Make an empty file. It has its list from the start, so nobody else can hold it open."""
    kernel = _library("kernel32")
    kernel.CreateFileW.restype = c_void_p
    with _descriptor(_FILE) as descriptor:
        security = byref(_SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, 0))
        handle = kernel.CreateFileW(
            os.fspath(path), _GENERIC_WRITE, 0, security, _CREATE_NEW, _FILE_ATTRIBUTE_NORMAL, None
        )
        _check(handle != _INVALID_HANDLE)
    kernel.CloseHandle(c_void_p(handle))


def restrict_folder(path: os.PathLike[str]) -> None:
    with _descriptor(_FOLDER) as descriptor:
        restrict = _library("advapi32").SetFileSecurityW
        _check(restrict(os.fspath(path), _DACL_SECURITY_INFORMATION, descriptor))


@contextmanager
def _descriptor(rules: str) -> Iterator[c_void_p]:
    descriptor = c_void_p()
    convert = _library("advapi32").ConvertStringSecurityDescriptorToSecurityDescriptorW
    _check(convert(rules, _SDDL_REVISION, byref(descriptor), None))
    try:
        yield descriptor
    finally:
        _library("kernel32").LocalFree(descriptor)


def _library(name: str) -> Any:
    return _system.WinDLL(name, use_last_error=True)


def _check(succeeded: object) -> None:
    if not succeeded:
        raise _system.WinError(_system.get_last_error())

# SPDX-License-Identifier: MIT
"""The part of unwcore.h that a symbolizer needs, through ctypes.

Structs carry their size, so each declares only the leading fields that it uses.
"""
import ctypes
import os
import subprocess
from ctypes import POINTER, c_char_p, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

STORE_DEBUGINFOD = 1
STORE_NO_HOST_FILES = 2
STORE_TRIM_HEAP = 8
STORE_RETRACT_MISSES = 16
NAMING_INLINE = 1
NAMING_LINES = 2
NAME_INLINED = 1
E_NO_MEMORY = -1
ARCHES = {"x86_64": 1, "arm": 2, "aarch64": 3}
SKEWS = {"none": 0, "after": 1, "late": 2}


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Sized(ctypes.Structure):
    def __init__(self, **values: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **values)


class StoreOptions(Sized):
    _fields_ = (fields(c_uint32, "size flags") + fields(c_uint64, "byte_budget")
                + fields(c_uint32, "max_open_files debug_dir_count")
                + fields(c_void_p, "debug_dirs")
                + fields(c_char_p, "sysroot buildid_dir recording_dir kallsyms cache_dir"))


class StoreCounters(Sized):
    _fields_ = (fields(c_uint32, "size open_files")
                + fields(c_uint64, "modules bytes peak_bytes loads evictions"))


class ModuleId(Sized):
    _fields_ = (fields(c_uint32, "size kind") + fields(c_char_p, "build_id")
                + fields(c_uint32, "build_id_size pid"))


class Mapping(ctypes.Structure):
    _fields_ = fields(c_uint64, "start end file_offset") + fields(c_void_p, "module")


class Sample(Sized):
    _fields_ = (fields(c_uint32, "size arch flags skew") + fields(POINTER(c_uint64), "regs")
                + fields(c_uint64, "reg_mask") + fields(c_char_p, "stack")
                + fields(c_uint64, "stack_size ip skid_ip"))


class Frame(ctypes.Structure):
    _fields_ = (fields(c_uint64, "ip vaddr function cfa") + fields(c_void_p, "module")
                + fields(c_uint16, "method flags") + fields(c_uint32, "weight"))


class Result(Sized):
    _fields_ = fields(c_uint32, "size frame_count end")


class NamingOptions(Sized):
    _fields_ = fields(c_uint32, "size flags")


class Name(Sized):
    _fields_ = (fields(c_uint32, "size flags") + fields(c_char_p, "symbol file")
                + fields(c_uint32, "line reserved"))


class Error(Exception):
    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code


def load() -> ctypes.CDLL:
    """Open the library that pkg-config knows. A negative result of any call raises Error."""
    folder = subprocess.run(["pkg-config", "--libs-only-L", "libunwcore"], check=True, text=True,
                            stdout=subprocess.PIPE).stdout.strip().removeprefix("-L")
    library = ctypes.CDLL(os.path.join(folder, "libunwcore.so.0"))

    def checked(result: int, *_: Any) -> int:
        if result < 0:
            raise Error(result, library.unwcore_strerror(result).decode())
        return result

    pointer, size, status = c_void_p, c_size_t, ctypes.c_int
    calls: dict[str, list[Any]] = {
        "strerror": [c_char_p, status],
        "method_name": [c_char_p, c_uint32],
        "end_name": [c_char_p, c_uint32],
        "store_new": [status, pointer, pointer],
        "store_get_counters": [status, pointer, pointer],
        "store_get_module": [status, pointer, pointer, pointer],
        "module_retry": [None, pointer],
        "space_new": [status, pointer, size, size, pointer],
        "space_unref": [None, pointer],
        "worker_new": [status, pointer, pointer, pointer],
        "unwind": [status, pointer, pointer, pointer, pointer, size, size, pointer],
        "symbolize": [status, pointer, size, size, pointer, pointer],
        "names_depth": [size, pointer, size],
        "names_get": [status, pointer, size, size, pointer],
        "names_free": [None, pointer],
    }
    for name, (result, *arguments) in calls.items():
        call = getattr(library, f"unwcore_{name}")
        call.restype, call.argtypes = result, arguments
        if result is status:
            call.errcheck = checked
    return library

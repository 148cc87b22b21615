"""A plug-in for pytest, which sends every native call to the command in STATETRACK_EMULATED. See `make test-arm`."""

import ctypes
import os
import shlex
import struct
import subprocess

from statetrack.modeling.kernels.native import library, whole_layers

REQUEST = struct.Struct("64sqqP4f")
TENSOR = struct.Struct("P8q")


class Emulated:
    """Stands in for the compiled library. Each call copies its tensors to server.cpp, and back."""

    def __init__(self, command):
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.calls = 0
        self.new_tape = lambda: self.call("new_tape")
        self.delete_tape = lambda tape: None  # a finaliser may run in the middle of another call

    def __getattr__(self, name):
        return lambda *arguments: ctypes.c_int(self.call(name, *arguments)).value

    def call(self, name, threads=library.ALONE, tensors=b"", *extras):
        tape = sum(each.value for each in extras if isinstance(each, ctypes.c_void_p))
        scalars = [each.value for each in extras if isinstance(each, ctypes.c_float)]
        spans = [span(*fields) for fields in TENSOR.iter_unpack(tensors)]
        sent = [ctypes.string_at(*each) for each in spans]
        _, count = library.THREADS.unpack(threads)
        request = REQUEST.pack(name.encode(), count, len(spans), tape, *scalars, *[0] * (4 - len(scalars)))
        self.server.stdin.writelines([request, tensors, struct.pack(f"{len(sent)}q", *map(len, sent)), *sent])
        self.server.stdin.flush()

        (result,) = struct.unpack("q", self.server.stdout.read(8))
        for (address, size), before in zip(spans, sent, strict=True):
            if (after := self.server.stdout.read(size)) != before:
                ctypes.memmove(address, after, size)
        self.calls += bool(spans)
        return result


def span(address, *axes):
    """Returns where a tensor's memory starts, and its bytes."""
    last = sum((size - 1) * stride for size, stride in zip(axes[:4], axes[4:], strict=True) if size)
    return address, 4 * (last + 1) if address else 0


KERNELS = Emulated(shlex.split(os.environ["STATETRACK_EMULATED"]))
library.library = whole_layers.library = lambda name: KERNELS
library.instruction_sets.cache_clear()
assert library.instruction_sets() == ("baseline",) and library.multiplies_fast(), "this is not Arm's build"


def pytest_terminal_summary(terminalreporter):
    assert KERNELS.calls
    terminalreporter.write_line(f"{KERNELS.calls:,} calls ran in the emulator.")

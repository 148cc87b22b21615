"""Finds the packages, and builds the native kernels for each instruction set. The rest is in pyproject.toml."""

import copy
import os
import platform
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

LAYERS = ("dataset_scripts", "eval", "model_cards", "modeling", "train")
SOURCES = Path("modeling/kernels/csrc")
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden", "-pthread"]
EXTRA = os.environ.get("STATETRACK_BUILD_FLAGS", "").split()
INSTRUCTION_SETS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"]


class BuildApart(build_ext):
    """The libraries share their sources, so each needs its own folder of object files."""

    def build_extensions(self) -> None:
        self.parallel = len(self.extensions)
        self.force = True  # what an earlier build left may have had other flags
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        apart = copy.copy(self)  # the libraries are built at the same time
        apart.build_temp = os.fspath(Path(self.build_temp, ext.name))
        build_ext.build_extension(apart, ext)

    def get_export_symbols(self, ext: Extension) -> list[str]:
        return []  # loaded by ctypes: there is no PyInit function


setup(
    packages=[
        *find_packages("src"),
        *(f"statetrack.{name}" for name in find_packages(include=[f"{layer}*" for layer in LAYERS])),
    ],
    ext_modules=[
        Extension(
            f"statetrack.modeling.kernels.native._{name}",
            sources=sorted(map(str, SOURCES.glob("*.cpp"))),
            depends=sorted(map(str, SOURCES.glob("*.h"))),
            extra_compile_args=FLAGS + flags + EXTRA,
            extra_link_args=["-pthread", *EXTRA],
            py_limited_api=True,
            optional=not EXTRA,  # without a compiler the package still installs, and warns when it falls back
        )
        for name, flags in INSTRUCTION_SETS.items()
    ],
    cmdclass={"build_ext": BuildApart},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

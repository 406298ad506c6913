"""Compile each ext/FOLDER/NAME.pyx into timedlearn.PACKAGE._native._NAME, for the stable ABI."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# TIMEDLEARN_SANITIZE=1 builds with bounds checks, AddressSanitizer and UBSan.
SANITIZE = os.environ.get("TIMEDLEARN_SANITIZE") == "1"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

# Free-threaded Python has no stable ABI, so it gets a build of its own.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

# The package of each folder of ext/, where their names differ.
PACKAGES = {
    "checks": "_checks",
    "common": "_runtime",
    "features": "auto",
    "image": "segmentation",
    "table": "_table",
    "task": "_task",
}

# A fused multiply-add rounds differently from the definition of distance, so the compiler may
# not introduce one.
if sys.platform == "win32":
    compile_args, link_args = ["/O2", "/fp:precise"], []
elif SANITIZE:
    compile_args, link_args = ["-O1", "-g", "-ffp-contract=off", *SANITIZERS], SANITIZERS
else:
    compile_args, link_args = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"], []


def files(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path("ext").glob(pattern))


def extension(source: Path) -> Extension:
    """Link a module with the C files beside it whose names begin with its own."""
    folder, name = source.parent.name, source.stem
    # The distance kernels are linked once; other modules get them from _simd.kernels().
    c_files = files("kernels/*.c" if name == "simd" else f"{folder}/{name}_*.c")
    return Extension(
        f"timedlearn.{PACKAGES.get(folder, folder)}._native._{name}",
        [source.as_posix(), *c_files],
        include_dirs=["ext", "ext/common", f"ext/{folder}"],
        depends=[*files("common/*.h"), *files("kernels/*.h"), *files(f"{folder}/*.h")],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
        extra_compile_args=compile_args,
        extra_link_args=link_args,
    )


setup(
    ext_modules=cythonize(
        [extension(Path(source)) for source in files("*/*.pyx")],
        build_dir="build/checked" if SANITIZE else "build/cython",
        include_path=files("*/"),
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "initializedcheck": SANITIZE,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={
        "build_ext": {"parallel": min(os.cpu_count() or 1, 8)},
        "bdist_wheel": {"py_limited_api": "cp311"} if STABLE_ABI else {},
    },
)

"""The packages and the extension, and the entry point for Beam's --setup_file.

The rest is in pyproject.toml.
"""

import glob
import platform
import sys

from setuptools import Extension, find_packages, setup

NATIVE = "shardmill/imaging/native"
FLAGS = ["-O3", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-trapping-math"]
# One source, for two kinds of processor. Where it cannot be compiled, the install goes on.
BUILDS = [
    Extension(
        f"shardmill.imaging.native.{name}",
        [f"{NATIVE}/{name}.c"],
        depends=sorted(glob.glob(f"{NATIVE}/*.h")),
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=FLAGS,
        py_limited_api=True,
        optional=True,
    )
    for name in ("avx2", "avx512")
]

setup(
    # find_packages follows the links that make pipelines/ and transforms/ subpackages.
    packages=find_packages(include=["shardmill*"]),
    package_data={"shardmill": ["py.typed"], "shardmill.report": ["templates/*"]},
    ext_modules=BUILDS if (sys.platform, platform.machine()) == ("linux", "x86_64") else [],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

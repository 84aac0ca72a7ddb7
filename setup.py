"""The packages and the extension, and the entry point for Beam's --setup_file.

The rest is in pyproject.toml.
"""

import glob
import platform
import sys

from setuptools import Extension, find_packages, setup

NATIVE = "shardmill/imaging/native"
# Optional: where it cannot be compiled, the install goes on without it.
compiled = Extension(
    "shardmill.imaging.native.compiled",
    [f"{NATIVE}/compiled.c"],
    depends=sorted(glob.glob(f"{NATIVE}/*.h")),
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    extra_compile_args=["-O3", "-fno-strict-aliasing", "-ffp-contract=off"],
    py_limited_api=True,
    optional=True,
)

setup(
    # find_packages follows the links that make pipelines/ and transforms/ subpackages.
    packages=find_packages(include=["shardmill*"]),
    package_data={"shardmill": ["py.typed"], "shardmill.report": ["templates/*"]},
    ext_modules=[compiled] if (sys.platform, platform.machine()) == ("linux", "x86_64") else [],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

"""Package discovery, and the entry point for Beam's --setup_file. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    # find_packages follows the links that make pipelines/ and transforms/ subpackages.
    packages=find_packages(include=["shardmill*"]),
    package_data={"shardmill": ["py.typed"], "shardmill.report": ["templates/*"]},
)

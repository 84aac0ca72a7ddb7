"""The release number, in a module that the packaging tools can read without importing anything."""

VERSION = "0.1.0"

"""`python -m shardmill`."""

from shardmill.cli.main import run

run()

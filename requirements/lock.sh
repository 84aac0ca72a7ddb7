#!/usr/bin/env bash
# Pins every package again after pyproject.toml or dev.in changed. Add --upgrade to move the pins.
set -euo pipefail
cd "$(dirname "$0")/.."
compile() { .venv/bin/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate "$@"; }
compile pyproject.toml requirements/dev.in --all-extras -o requirements/dev.txt "$@"
compile pyproject.toml --constraint requirements/dev.txt -o requirements/run.txt "$@"

#!/usr/bin/env bash
# Pins the consumers again, to the project's own versions of what they share with it.
set -euo pipefail
cd "$(dirname "$0")/../.."
compile() {
  .venv/bin/uv pip compile --quiet --python-version 3.11 --no-header --no-annotate \
    --constraint <(grep -v '^keras==' requirements/dev.txt) "$@"
}
compile reader/pyproject.toml tests/consumers/frameworks.in > tests/consumers/frameworks.txt
compile tests/consumers/keras_hub.in | grep -vxFf <(cut -d' ' -f1 requirements/dev.txt) \
  > tests/consumers/keras_hub.txt

#!/usr/bin/env bash
# Runs the tests that start servers, after installing SeaweedFS if it is missing.
# Needs .venv with requirements/dev.txt. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."

seaweedfs="${XDG_CACHE_HOME:-$HOME/.cache}/shardmill/seaweedfs"
if [[ ! -x $seaweedfs/bin/weed ]] && ! command -v weed >/dev/null; then
  installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "The S3 tests need SeaweedFS. Install micromamba, or put 'weed' (4.18) on PATH." >&2
    exit 3
  }
  "$installer" create --yes --quiet --prefix "$seaweedfs" \
    --override-channels --channel conda-forge seaweedfs=4.18
fi

# Only the files that use the marker, since collecting the others imports TensorFlow.
mapfile -t files < <(grep -rlE --include='test_*.py' 'mark\.cluster' tests | grep -v ^tests/cluster/)
exec .venv/bin/pytest tests/cluster "${files[@]}" -m cluster "$@"

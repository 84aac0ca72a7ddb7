#!/usr/bin/env bash
# Reads built datasets with PyTorch, Grain, datasets, webdataset, array_record and KerasHub, after
# installing them. Needs .venv with requirements/dev.txt. Arguments go to pytest.
#
#   tests/consumers/run.sh python ARGUMENTS   runs the frameworks' Python instead, as for a benchmark
set -euo pipefail
cd "$(dirname "$0")/../.."

here=tests/consumers
packages=(python=3.11 'pytorch=2.13.0=cpu_generic*')
pins=$({ echo "${packages[@]}"; cat $here/{frameworks,keras_hub}.txt; } | cksum | cut -d' ' -f1)
home="${XDG_CACHE_HOME:-$HOME/.cache}/shardmill/consumers-$pins"

if [[ ! -f $home/installed ]]; then
  installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "These tests take PyTorch's CPU build from conda-forge. Install micromamba." >&2
    exit 3
  }
  echo "Installing into $home; it takes a minute or two." >&2
  rm -rf "$home"
  "$installer" create --yes --quiet --prefix "$home/frameworks" \
    --override-channels --channel conda-forge "${packages[@]}"
  # uv does not read pip's settings, so pass on a mirror that is set there.
  index=${PIP_INDEX_URL:-$(.venv/bin/python -m pip config get global.index-url 2>/dev/null || true)}
  if [[ -n $index ]]; then export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}; fi
  install() { .venv/bin/uv pip install --quiet --no-deps --compile-bytecode "$@"; }
  install --python "$home/frameworks/bin/python" --requirements $here/frameworks.txt
  install --python .venv/bin/python --target "$home/keras_hub" --requirements $here/keras_hub.txt
  touch "$home/installed"
fi

export PYTHONPATH=$PWD SHARDMILL_KERAS_HUB=$home/keras_hub
export HF_HUB_OFFLINE=1 NO_GCE_CHECK=true AWS_EC2_METADATA_DISABLED=true
if [[ ${1:-} == python ]]; then exec "$home/frameworks/bin/python" "${@:2}"; fi
exec "$home/frameworks/bin/python" -m pytest -q --config-file $here/pytest.ini $here "$@"

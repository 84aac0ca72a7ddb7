#!/usr/bin/env bash
# Runs Shardmill from a checkout, in an environment of its own (.venv) made from pinned versions.
#
#   ./run_local.sh                           draw a sample, build it, and validate it
#   ./run_local.sh SOURCE OUTPUT [options]   the same on your data; the options are those of `build`
#   ./run_local.sh test [pytest options]     the tests; `-m slow` runs the slowest ones instead
#   ./run_local.sh test-cluster              the tests on Dask, Flink, Spark, Prism, S3 and GCS
#   ./run_local.sh test-consumers            the tests with PyTorch, Grain, datasets and KerasHub
#   ./run_local.sh lint                      ruff, mypy and the import rules
#   ./run_local.sh compare-release [CASE...] the same builds with the last release and with this tree
#   ./run_local.sh fuzz [PARSER...]          ten minutes of atheris on each parser; Linux on x86-64
#
# Set PYTHON to choose the interpreter (3.11 or newer).
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
bin=$root/.venv/bin
uv_version=0.13.15

find_python() {
  for python in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    # TensorFlow has no wheels for newer releases yet.
    if "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  echo "Shardmill needs Python 3.11, 3.12 or 3.13. Install one, or name it in PYTHON." >&2
  return 2
}

# Installs requirements/$1.txt, unless these very pins and this extension are installed already.
install() {
  local pins=$root/requirements/$1.txt stamp=$root/.venv/installed-$1 wanted python index
  wanted=$(cat "$pins" "$root"/{pyproject.toml,setup.py,shardmill/imaging/native/*.[ch]} | cksum)
  if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$wanted" ]; then return; fi
  echo "Installing into $root/.venv; the first time takes a minute or two." >&2
  if [ ! -x "$bin/pip" ]; then
    python=$(find_python)
    "$python" -m venv "$root/.venv"
  fi
  "$bin/python" -m pip install --quiet --quiet --disable-pip-version-check "uv==$uv_version"
  # uv does not read pip's settings, so pass on a mirror that is set there.
  index=${PIP_INDEX_URL:-$("$bin/python" -m pip config get global.index-url 2>/dev/null || true)}
  if [ -n "$index" ]; then export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}; fi
  "$bin/uv" pip install --quiet --python "$bin/python" --compile-bytecode --no-deps \
    --requirements "$pins" --editable "$root" --reinstall-package shardmill
  echo "$wanted" > "$stamp"
}

prepare() {
  install "$1"
  # Python does not cache the checkout's bytecode itself where PYTHONDONTWRITEBYTECODE is set.
  "$bin/python" -m compileall -q "$root/shardmill" "$root/pipelines" "$root/transforms"
}

case ${1:-} in
  -h | --help)
    sed -n '2,13s/^# \{0,1\}//p' "${BASH_SOURCE[0]}"
    ;;
  test | test-cluster | test-consumers | lint | compare-release | fuzz)
    # SOURCE may well be a folder called test: then an OUTPUT follows that is none of our tests.
    if [ $# -ge 2 ] && [ -d "$1" ] && [[ $2 != -* && $2 != tests* ]]; then
      exec "${BASH_SOURCE[0]}" "./$1" "${@:2}"
    fi
    prepare dev
    cd "$root"
    case $1 in
      test) exec "$bin/python" -m pytest -q -n 2 --dist loadfile "${@:2}" ;;
      test-cluster) exec bash tests/cluster/run.sh "${@:2}" ;;
      test-consumers) exec bash tests/consumers/run.sh "${@:2}" ;;
      compare-release) exec "$bin/python" -m tests.released.compare "${@:2}" ;;
      fuzz) install fuzz && exec "$bin/python" -m tests.fuzz "${@:2}" ;;
      lint) "$bin/ruff" check . && "$bin/ruff" format --check . && "$bin/mypy" && "$bin/lint-imports" ;;
    esac
    ;;
  "")
    prepare run
    sample=$root/sample
    if [ ! -f "$sample/images/square/not-an-image.jpg" ]; then
      "$bin/python" "$root/examples/draw_sample.py" "$sample/images"
    fi
    transform=--no-transform
    if "$bin/python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("tensorflow_transform"))'; then
      transform=--transform
    else
      echo "tf.Transform has no wheels for this platform, so the sample is built without it." >&2
    fi
    "$bin/shardmill" build "$sample/images" "$sample/dataset" --size 96 \
      --split train=0.8,validation=0.1,test=0.1 "$transform"
    "$bin/shardmill" validate "$sample/dataset"
    ;;
  *)
    prepare run
    "$bin/shardmill" build "$@"
    # A dry run has published nothing, and with --json standard output is the build's alone.
    case " $* " in *" --dry-run "*) exit ;; esac
    if [ $# -ge 2 ] && [[ $1 != -* && $2 != -* ]]; then "$bin/shardmill" validate "$2" >&2; fi
    ;;
esac

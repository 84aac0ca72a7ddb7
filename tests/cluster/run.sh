#!/usr/bin/env bash
# Runs the tests that start servers, after installing those. Arguments go to pytest.
# Needs .venv with requirements/dev.txt. ENGINES chooses among "flink spark prism dataflow".
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ "${CI:-}" = true ]; then usual="flink dataflow"; else usual="flink spark prism dataflow"; fi
read -ra engines <<<"${ENGINES-$usual}"
installed=()
for engine in "${engines[@]}"; do [ "$engine" = dataflow ] || installed+=("$engine"); done

bash tests/cluster/install.sh seaweedfs
bash tests/cluster/install.sh "${installed[@]}" &  # mostly downloads, so beside the other tests
installing=$!

# With -k, one of the two runs may find no test (status 5), but not both.
ran=false
run() {
  local status=0
  "$@" || status=$?
  case $status in 0) ran=true ;; 5) ;; *) exit "$status" ;; esac
}

# Only the files that use the marker, since collecting the others imports TensorFlow.
mapfile -t files < <(grep -rlE --include='test_*.py' 'mark\.cluster' tests | grep -v ^tests/cluster/)
run .venv/bin/pytest tests/cluster "${files[@]}" --ignore tests/cluster/engines -m cluster "$@"

wait "$installing"
if ((${#engines[@]})); then
  # Engines listen on every interface. Here they have no way out, and they end with pytest.
  mapfile -t files < <(printf 'tests/cluster/engines/test_%s.py\n' "${engines[@]}")
  run unshare --map-root-user --net --uts --pid --kill-child --mount-proc \
    .venv/bin/pytest "${files[@]}" -m cluster "$@"
fi
$ran

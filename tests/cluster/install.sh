#!/usr/bin/env bash
# Installs what the cluster tests start, unless it is there: install.sh seaweedfs flink spark prism
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
venv=$here/../../.venv/bin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/shardmill

# Beam's job servers are packed from its runner libraries, whose minor release may lag the SDK's.
beam_java=2.77.0
beam=$("$venv/python" -c 'from importlib.metadata import version; print(version("apache-beam"))')

# need PROGRAM FOLDER PACKAGE...: takes it from conda-forge if it is not on PATH.
need() {
  PATH=$PATH:$cache/$2/bin
  if command -v "$1" >/dev/null; then return; fi
  installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "The cluster tests need $1. Install micromamba, or put it on PATH." >&2
    exit 3
  }
  "$installer" create --yes --quiet --prefix "$cache/$2" --override-channels --channel conda-forge "${@:3}"
}

# unpack FOLDER REQUIREMENT
unpack() {
  "$venv/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --use-pep517 --no-cache-dir --root-user-action ignore --target "$1" "$2"
}

# pack_job_server PROFILE FOLDER CLASSPATH
pack_job_server() {
  need mvn java maven openjdk=17
  mkdir -p "$2/maven"
  cp "$here/engines/pom.xml" "$2/maven"
  mvn --batch-mode --quiet --file "$2/maven/pom.xml" -P"$1" -Dbeam=$beam_java -Dclasspath="$3" \
    -Djar="$2/job-server.jar" -Daether.connector.basic.threads=16 \
    org.apache.maven.plugins:maven-jar-plugin:2.4:jar shade:shade
  rm -r "$2/maven"
}

flink() {
  unpack "$1" apache-flink-libraries==1.20.3
  pack_job_server flink "$1" ""
}

spark() {
  unpack "$1" pyspark==3.5.10
  pack_job_server spark "$1" "$(cd "$1" && echo pyspark/jars/*.jar)"
}

prism() {
  need go go go
  GOBIN=$1 CGO_ENABLED=0 go install "github.com/apache/beam/sdks/v2/go/cmd/prism@v$beam"
}

# An engine is installed again when this recipe or Beam has changed.
wanted=$(cat "$0" "$here/engines/pom.xml" <(echo "$beam") | cksum)
for name in "$@"; do
  if [ "$name" = seaweedfs ]; then
    need weed seaweedfs seaweedfs=4.18
  elif [ "$(cat "$cache/$name/installed" 2>/dev/null)" != "$wanted" ]; then
    rm -rf "${cache:?}/$name"
    "$name" "$cache/$name"
    echo "$wanted" > "$cache/$name/installed"
  fi
done

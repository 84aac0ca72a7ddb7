# A worker for Dataflow, Flink, Spark or Dask; see docs/clusters.md. This image has not been built
# or run by the project's tests. PYTHON must be the driver's version, and BEAM the one pinned in
# requirements/run.txt.
ARG PYTHON=3.11
ARG BEAM=2.78.0

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

FROM python:${PYTHON}-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY . /src
# The pins make the worker's libraries the driver's, and so its bytes too.
# The compiler is for the extension, which changes no byte.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev \
    && pip install --no-cache-dir --constraint /src/requirements/dev.txt "/src[s3,gcs,dask,heic]" \
    && apt-get purge -y --auto-remove gcc libc6-dev && rm -r /src /var/lib/apt/lists
# Everything is installed, so Beam's launcher need not make an environment of its own.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]

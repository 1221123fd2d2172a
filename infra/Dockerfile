# Build from the project's root: docker build -f infra/Dockerfile -t tokenloom .
FROM python:3.11.11-slim-bookworm

# Kernels compiled for the build machine's own CPU would be compiled again on any other.
ENV NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/home/tokenloom/.cache/numba \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false

COPY pyproject.toml constraints.txt README.md LICENSE /build/
COPY src /build/src
COPY flows /build/flows
COPY tasks /build/tasks
RUN pip install --no-cache-dir --constraint /build/constraints.txt "/build[dask,languages]" \
    && rm -r /build \
    && useradd --create-home --uid 1000 tokenloom

USER tokenloom
WORKDIR /home/tokenloom
RUN python -c "from tokenloom.kernels.loader import prepare; prepare()"

CMD ["tokenloom", "--help"]

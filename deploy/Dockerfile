# Every image of docker-compose.yml, one target each.

# The stage below, or any image with `minio` and `curl` on its PATH.
ARG MINIO_IMAGE=conda-minio


FROM python:3.11-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN groupadd --gid 10001 corevault \
    && useradd --uid 10001 --gid 10001 --create-home --no-log-init corevault \
    && install -d /cluster/servers \
    && cd /cluster \
    && install -d -o corevault -g corevault -m 700 key config catalog store run \
        servers/catalog servers/store-1 servers/store-2 servers/store-3 servers/store-4 servers/store-5
ENV PATH=$PATH:/opt/server/bin


# The servers come from conda-forge, as do those that the tests run.
FROM condaforge/miniforge3 AS minio-package
RUN conda create --yes --prefix /opt/server --override-channels --channel conda-forge minio-server

FROM condaforge/miniforge3 AS postgresql-package
# Another major version cannot read this one's data.
RUN conda create --yes --prefix /opt/server --override-channels --channel conda-forge 'postgresql=18'

FROM condaforge/miniforge3 AS nginx-package
# Older ones look an upstream's name up only once.
RUN conda create --yes --prefix /opt/server --override-channels --channel conda-forge 'nginx>=1.27.3'


FROM base AS conda-minio
COPY --from=minio-package /opt/server /opt/server

FROM ${MINIO_IMAGE} AS store
USER 10001:10001


FROM base AS catalog
COPY --from=postgresql-package /opt/server /opt/server
COPY --chown=10001:10001 deploy/start-catalog.sh /cluster/deploy/
USER 10001:10001


FROM base AS proxy
COPY --from=nginx-package /opt/server /opt/server
COPY --chown=10001:10001 deploy/nginx.conf /cluster/deploy/
USER 10001:10001


FROM base AS services
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1
RUN --mount=type=bind,target=/source,rw --mount=type=cache,target=/root/.cache/pip \
    pip install '/source[postgres]'
COPY --chown=10001:10001 deploy/*.py /cluster/deploy/
USER 10001:10001
# Numba cannot keep its cache beside the code, which is root's.
ENV NUMBA_CACHE_DIR=/home/corevault/numba
RUN python -c "from corevault_engine import recording; recording.compile_kernels()"


FROM services AS reconstruction
USER root
# The default torch for Linux brings gigabytes of CUDA libraries, which an index of CPU builds spares.
ARG TORCH_INDEX
RUN --mount=type=cache,target=/root/.cache/pip \
    pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch torchvision \
    && pip install timm
USER 10001:10001
ENV HF_HOME=/home/corevault/models HF_HUB_DISABLE_TELEMETRY=1
ARG MODEL
RUN python /cluster/deploy/fetch_model.py "$MODEL"

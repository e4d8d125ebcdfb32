# From the repository's root:
#   docker build -f infra/Dockerfile -t kithface:cpu .
#   docker build -f infra/Dockerfile -t kithface:cuda --build-arg DEVICE=cuda .
ARG DEVICE=cpu

FROM mambaorg/micromamba:2-debian12-slim AS python
USER root
ENV PATH=/opt/conda/bin:$PATH
# KubeRay's probes call wget.
RUN micromamba install --yes --name base --channel conda-forge python=3.14 uv wget \
    && micromamba clean --all --yes

# The default PyTorch wheel depends on several gigabytes of CUDA libraries.
FROM python AS cpu
ENV UV_TORCH_BACKEND=cpu

FROM python AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM ${DEVICE}
RUN --mount=target=/source \
    uv pip install --python /opt/conda/bin/python --no-cache --compile-bytecode \
        --constraint /source/constraints.txt /source \
    && install /source/infra/serve.sh /usr/local/bin/kithface-serve \
    && install --directory --owner mambauser --mode 700 /data
USER mambauser
ENV KITHFACE_HOME=/data/workspace KITHFACE_HOST=0.0.0.0 RAY_USAGE_STATS_ENABLED=0
EXPOSE 8470 8471 8472
ENTRYPOINT []
CMD ["kithface-serve"]

# The default target runs on a CPU. `--target cuda` adds NVIDIA GPUs and detectron2.

FROM mambaorg/micromamba:2.3.3 AS cuda
WORKDIR /source
COPY environment.yml .
# No GPU is visible during a build, so the solver is told which driver to expect.
RUN CONDA_OVERRIDE_CUDA=12.9 micromamba install --yes --name base --file environment.yml \
        "detectron2=0.6=cuda*" \
    && micromamba clean --all --yes
ENV PATH=/opt/conda/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY . .
RUN pip install --no-cache-dir .
USER 0
RUN useradd --uid 1000 --create-home ubt && install -d -o ubt /data /cache /images
USER 1000
WORKDIR /data
ENV XDG_CACHE_HOME=/cache
VOLUME /data /cache
EXPOSE 8080 9090
HEALTHCHECK --start-period=15m --timeout=15s CMD ["ubt", "health"]
ENTRYPOINT ["/usr/local/bin/_entrypoint.sh", "ubt"]
CMD ["--help"]

FROM python:3.14-slim AS cpu
WORKDIR /source
# pyproject.toml holds the versions. PyPI's torch would bring gigabytes of CUDA libraries.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch torchvision
COPY . .
RUN pip install --no-cache-dir . \
    && useradd --uid 1000 --create-home ubt && install -d -o ubt /data /cache /images
USER 1000
WORKDIR /data
ENV XDG_CACHE_HOME=/cache
VOLUME /data /cache
EXPOSE 8080 9090
HEALTHCHECK --start-period=15m --timeout=15s CMD ["ubt", "health"]
ENTRYPOINT ["ubt"]
CMD ["--help"]

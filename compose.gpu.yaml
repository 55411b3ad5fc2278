# Add to compose.yaml for NVIDIA GPUs: docker compose -f compose.yaml -f compose.gpu.yaml up

services:
  ubt:
    build:
      target: cuda
    gpus: all
    shm_size: 2gb

# The environment for `--detector detectron2`. `scripts/ubt-detectron2` builds it, and adds ubt by pip.
# conda-forge gives the CUDA builds where it finds an NVIDIA driver, and the CPU builds elsewhere.
name: ubt-detectron2
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13  # the newest that detectron2 is built for
  - detectron2=0.6
  - pytorch>=2.9
  - torchvision>=0.24
  - pip

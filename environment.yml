# The newest versions of everything that ./run test needs, for machines without apt.
name: tilegrad
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - c-compiler
  - cmake>=3.25
  - ninja
  - ccache
  - git
  - python
  - xtensor>=0.27
  - xsimd
  - eigen
  - dlpack
  - fmt
  - nlohmann_json
  - zlib
  - libpng
  - libjpeg-turbo
  - libzip
  - pcre2
  - cli11
  - catch2
  - benchmark
  - openmpi
  - pocl
  - libonnx

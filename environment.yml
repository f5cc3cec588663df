# What ./run test and ./run lint need, for machines without apt. The libraries are the newest versions.
name: tilegrad
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - c-compiler
  - binutils  # The compilers bring ar and nm only under longer names, which CMake does not find.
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
  # The lint tools. Another major version of LLVM would format and warn differently from CI.
  - clang-format=22
  - clang-tools=22
  - clang-22  # Clang's own headers, such as stddef.h, which clang-tidy reads.
  - doxygen

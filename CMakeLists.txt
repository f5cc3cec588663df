cmake_minimum_required(VERSION 3.25)
project(tilegrad VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A C++20 autograd library with checked gradients and a tile device")

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
endif()
option(TILEGRAD_BUILD_EXAMPLES "Build the example programs" ${PROJECT_IS_TOP_LEVEL})
option(TILEGRAD_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(TILEGRAD_AVX512 "Build the AVX-512 kernels too, on x86-64" ON)
option(TILEGRAD_NATIVE "Build only the kernels that this machine uses" OFF)
option(TILEGRAD_MPI "Build tilegrad::mpi, if MPI is installed" ON)
option(TILEGRAD_TOKENIZER "Build tilegrad::tokenizer, if PCRE2 is found" ON)
option(TILEGRAD_ONNX "Build tilegrad::onnx, if ONNX and protobuf are installed" ON)
option(TILEGRAD_INSTALL "Install the library and its CMake package" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL)
  # Options and work descriptions leave most fields to their defaults, on purpose.
  add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  # GCC 12 sees overlaps that are not there inside std::string's operator+.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # GCC 15 sees uninitialised members inside std::variant's copy.
    add_compile_options(-Wno-maybe-uninitialized)
  endif()
  # Clang warns of what libstdc++ 12 uses inside std::stable_sort.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
endif()

include(GNUInstallDirs)
include(cmake/Library.cmake)

# A project that includes tilegrad compiles only the components that it links.
set(only_if_linked EXCLUDE_FROM_ALL)
if(PROJECT_IS_TOP_LEVEL OR TILEGRAD_INSTALL)
  set(only_if_linked "")
endif()

if(TILEGRAD_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
  if(MPI_CXX_FOUND)
    add_subdirectory(mpi ${only_if_linked})
  endif()
endif()

if(TILEGRAD_TOKENIZER)
  find_package(PCRE2 MODULE)
  if(PCRE2_FOUND)
    add_subdirectory(tokenizer ${only_if_linked})
  endif()
endif()

if(TILEGRAD_ONNX)
  include(cmake/OnnxLibraries.cmake)
  if(tilegrad_onnx_libraries_found)
    add_subdirectory(onnx ${only_if_linked})
  else()
    message(STATUS "ONNX or protobuf was not found, so tilegrad::onnx is left out")
  endif()
endif()

if(TILEGRAD_BUILD_EXAMPLES OR (PROJECT_IS_TOP_LEVEL AND BUILD_TESTING))
  find_package(xtensor QUIET)
endif()
if(xtensor_FOUND AND CMAKE_CXX_COMPILER_ID MATCHES Clang AND CMAKE_CXX_COMPILER_VERSION MATCHES "^19"
   AND xtensor_VERSION VERSION_LESS 0.25.1)
  # Clang 19 reads an old xtensor only by the older rule, and warns of the flag that asks for it.
  target_compile_options(xtensor INTERFACE -fno-relaxed-template-template-args -Wno-deprecated)
endif()

if(TILEGRAD_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TILEGRAD_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(TILEGRAD_INSTALL)
  include(cmake/Install.cmake)
endif()

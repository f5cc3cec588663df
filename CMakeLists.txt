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
option(TILEGRAD_INSTALL "Install the library and its CMake package" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL)
  # Options and work descriptions leave most fields to their defaults, on purpose.
  add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  # GCC 12 sees overlaps that are not there inside std::string's operator+.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
endif()

include(GNUInstallDirs)
add_subdirectory(src)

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

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
# Debian's xsimd links xtl, but neither installs nor finds it. We use nothing that needs it.
find_package(xtl QUIET)
if(NOT TARGET xtl)
  add_library(xtl INTERFACE IMPORTED)
endif()
find_package(xsimd REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
list(PREPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
find_package(libzip MODULE REQUIRED)

set(library_folders framework backends autograd ops program optim nn io)
include(cmake/Headers.cmake)
list(TRANSFORM library_folders REPLACE "(.+)" "\\1/*.cpp" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
set(simd_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "\\.simd\\.cpp$")
list(REMOVE_ITEM sources ${simd_sources})

# One source that names every family of ops, so that a static link keeps them all.
set(op_list ${CMAKE_CURRENT_BINARY_DIR}/builtin_ops.cpp)
add_custom_command(
  OUTPUT ${op_list}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" -DOUTPUT=${op_list} -P ${PROJECT_SOURCE_DIR}/cmake/ListOps.cmake
  DEPENDS ${sources} ${PROJECT_SOURCE_DIR}/cmake/ListOps.cmake
  COMMENT "Listing the ops"
  VERBATIM)

# The GPU's kernels are compiled at run time, so the library holds their text.
file(GLOB kernel_files CONFIGURE_DEPENDS backends/gpu/kernels/*.cl)
set(kernel_texts ${CMAKE_CURRENT_BINARY_DIR}/kernel_texts.cpp)
add_custom_command(
  OUTPUT ${kernel_texts}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_files}" -DOUTPUT=${kernel_texts} -P ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
  DEPENDS ${kernel_files} ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
  COMMENT "Embedding the GPU's kernels"
  VERBATIM)

include(cmake/Unity.cmake)
tilegrad_join_sources(sources)

add_library(tilegrad ${sources} ${op_list} ${kernel_texts})
add_library(tilegrad::tilegrad ALIAS tilegrad)
target_compile_features(tilegrad PUBLIC cxx_std_20)
target_include_directories(tilegrad PUBLIC "$<BUILD_INTERFACE:${include_folders}>"
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(
  tilegrad PRIVATE OpenMP::OpenMP_CXX Threads::Threads fmt::fmt ZLIB::ZLIB PNG::PNG JPEG::JPEG
                   libzip::zip ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:xsimd> $<BUILD_INTERFACE:Eigen3::Eigen>
                   $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# The tiles share out the work. Under another name, our Eigen cannot be mixed up with a program's own.
target_compile_definitions(tilegrad PRIVATE EIGEN_DONT_PARALLELIZE Eigen=tilegrad_eigen)
set_target_properties(tilegrad PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                          POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(tilegrad PROPERTIES SYSTEM ON)
endif()

# A multiply-add that the compiler fuses in one loop and not in another would make bits depend on block edges.
set(code_options -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
# A project that names no kind of build still gets a fast library.
target_compile_options(tilegrad PRIVATE ${code_options} $<$<STREQUAL:$<CONFIG>,>:-O2>)
include(cmake/VectorLevels.cmake)

find_package(Catch2 REQUIRED)
find_package(xtensor REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/strict.cmake)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
# Tests of whole training steps use the models of the examples and benchmarks.
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/examples ${PROJECT_SOURCE_DIR}/benchmarks)
target_link_libraries(test_support PUBLIC tilegrad::tilegrad Catch2::Catch2WithMain xtensor fmt::fmt
                                          nlohmann_json::nlohmann_json)
target_compile_definitions(test_support PUBLIC TILEGRAD_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
# Tests spend their time in the library, so they are built for a quick compile.
target_compile_options(test_support PUBLIC $<IF:$<CXX_COMPILER_ID:GNU>,-Og,-O0>)

# Runs a test once more at each SIMD level below the best that is built.
function(tilegrad_test_lower_levels name program)
  set(levels baseline avx2)
  set(next_levels avx2 avx512)
  foreach(level next IN ZIP_LISTS levels next_levels)
    if(TARGET tilegrad_${next} AND TARGET tilegrad_${level})
      add_test(NAME ${name}@${level} COMMAND ${program})
      set_tests_properties(${name}@${level} PROPERTIES ENVIRONMENT TILEGRAD_SIMD=${level})
    endif()
  endforeach()
endfunction()

# FOLDER/NAME_test.cpp becomes the program NAME_test. Those that reach kernels run at every SIMD level.
set(test_folders framework backends autograd ops program optim nn io models release)
list(TRANSFORM test_folders APPEND "/*_test.cpp" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
foreach(source IN LISTS test_sources)
  cmake_path(GET source STEM program)
  string(REGEX REPLACE "_test\\.cpp$" "" name ${source})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${program})
  if(source MATCHES "^(framework|backends|ops|optim)/")
    tilegrad_test_lower_levels(${name} ${program})
  endif()
endforeach()

add_subdirectory(gpu)
add_subdirectory(robustness)
add_subdirectory(parity)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  add_subdirectory(docs) # These programs are only compiled.
endif()

if(TILEGRAD_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(TARGET tilegrad::mpi)
  add_subdirectory(mpi)
endif()
if(TARGET tilegrad::onnx)
  add_subdirectory(onnx)
endif()
if(TARGET tilegrad::tokenizer)
  add_subdirectory(tokenizer)
endif()
add_subdirectory(package)
# The fuzz targets replace operator new, which ThreadSanitizer does not allow.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_subdirectory(fuzz)
endif()

if(TARGET tilegrad_avx512 AND TARGET tilegrad_avx2 AND NOT CMAKE_CXX_FLAGS MATCHES "-march=")
  add_test(NAME framework/simd_symbols
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DOBJDUMP=${CMAKE_OBJDUMP}
                   "-DOBJECTS=$<TARGET_OBJECTS:tilegrad_avx2>;$<TARGET_OBJECTS:tilegrad_avx512>"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/framework/simd_symbols.cmake)
endif()

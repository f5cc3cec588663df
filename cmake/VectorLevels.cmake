# Compiles the CPU's kernels once for each instruction set: the *.simd.cpp files, and the formulas of the ops.
set(baseline_flags "")
set(avx2_flags -mavx2 -mfma -mf16c)
set(avx512_flags -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c)
# GCC 12 warns of its own AVX-512 header, where an undefined vector is one that initialises itself.
list(APPEND avx512_flags "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized$<SEMICOLON>-Wno-uninitialized>")

set(levels Baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND levels Avx2)
  if(TILEGRAD_AVX512)
    list(APPEND levels Avx512)
  endif()
  if(TILEGRAD_NATIVE)
    separate_arguments(compiler UNIX_COMMAND "'${CMAKE_CXX_COMPILER}' ${CMAKE_CXX_COMPILER_ARG1}")
    execute_process(COMMAND ${compiler} -march=native -dM -E -x c++ /dev/null OUTPUT_VARIABLE macros
                    COMMAND_ERROR_IS_FATAL ANY)
    if(TILEGRAD_AVX512 AND macros MATCHES "__AVX512BW__" AND macros MATCHES "__AVX512DQ__" AND macros MATCHES "__AVX512VL__")
      set(levels Avx512)
    elseif(macros MATCHES "__AVX2__" AND macros MATCHES "__FMA__")
      set(levels Avx2)
    else()
      set(levels Baseline)
    endif()
  endif()
endif()
list(GET levels 0 lowest)
list(GET levels -1 highest)
# In a header, so that other levels rebuild only what picks kernels.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/tilegrad_vector_levels.hpp
     CONTENT "#define TILEGRAD_LOWEST_LEVEL ${lowest}\n#define TILEGRAD_HIGHEST_LEVEL ${highest}\n")

list(TRANSFORM library_folders APPEND "/*_formulas.hpp" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE formula_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
list(TRANSFORM formula_headers REPLACE "(.+)" "#include \"tilegrad/\\1\"\n")
list(JOIN formula_headers "" includes)
set(formulas ${PROJECT_BINARY_DIR}/formulas.simd.cpp)
file(CONFIGURE OUTPUT ${formulas} CONTENT "#include \"tilegrad/backends/cpu/map/formula_kernels.hpp\"\n\n${includes}")
# Integers wrap around, as in PyTorch.
set_source_files_properties(${formulas} PROPERTIES COMPILE_OPTIONS -fwrapv)
# The longest to compile goes first.
list(PREPEND simd_sources ${formulas})

# Kernels rely on inlining in every kind of build: see backends/cpu/simd/vec.hpp.
set(kernel_options -O2)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[^ ]*address")
  # Watching scopes keeps every unrolled array of vectors in memory, and a file then takes minutes to compile.
  set(kernel_options -O1 -fno-sanitize-address-use-after-scope)
endif()

foreach(level IN LISTS levels)
  string(TOLOWER ${level} name)
  string(TOUPPER ${level} macro)
  add_library(tilegrad_${name} OBJECT ${simd_sources})
  target_compile_features(tilegrad_${name} PRIVATE cxx_std_20)
  target_compile_definitions(tilegrad_${name} PRIVATE TILEGRAD_SIMD_${macro}
                                                      $<$<STREQUAL:${level},${lowest}>:TILEGRAD_SIMD_LOWEST>)
  target_compile_options(tilegrad_${name} PRIVATE ${code_options} ${kernel_options} ${${name}_flags})
  target_include_directories(tilegrad_${name} PRIVATE ${include_folders})
  target_link_libraries(tilegrad_${name} PRIVATE xsimd fmt::fmt)
  set_target_properties(tilegrad_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_sources(tilegrad PRIVATE $<TARGET_OBJECTS:tilegrad_${name}>)
endforeach()

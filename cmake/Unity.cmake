# The library is a unity build: the sources of a folder are compiled as one, which takes under half of the time.
# CMake's own cannot give a group options of its own. With CMAKE_UNITY_BUILD=OFF, each source is compiled alone.

# Replaces the sources in the list `variable` by files that include them.
function(tilegrad_join_sources variable)
  if(DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  set(own_groups "backends/cpu/(tiles|pool)|backends/gpu|autograd/checker|ops/(elementwise|fft|linalg)|onnx/(import|export)")
  set(groups "")
  foreach(source IN LISTS ${variable})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE group)
    string(REGEX MATCH "^(${own_groups}|[a-z]+)" group ${group})
    list(APPEND groups ${group})
    string(APPEND includes_${group} "#include \"${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES groups)

  set(joined "")
  foreach(group IN LISTS groups)
    set(file ${PROJECT_BINARY_DIR}/unity/${group}.cpp)
    file(CONFIGURE OUTPUT ${file} CONTENT "${includes_${group}}" @ONLY)
    # These spend their time in the ops or the libraries that they call.
    if(group MATCHES "^(autograd/checker|program|nn|io|onnx.*)$")
      set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)
    elseif(group MATCHES "^(backends/gpu|ops|ops/linalg|optim)$")
      set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
    elseif(group STREQUAL "ops/fft")
      # GCC's vectors and its care for infinite complex products make KISS FFT half again as slow.
      set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-vectorize;-fcx-limited-range>")
    else()
      # GCC lets inlining add less to a large file than to a small one, which would slow a tiny op by a quarter.
      set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=200>)
    endif()
    list(APPEND joined ${file})
  endforeach()
  set(${variable} ${joined} PARENT_SCOPE)
endfunction()

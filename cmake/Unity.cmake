# The library is a unity build: the sources of a folder are compiled as one, which takes under half of the time.
# CMake's own cannot give a group options of its own. With CMAKE_UNITY_BUILD=OFF, each source is compiled alone.

# Replaces the sources in the list `variable` by files that include them.
function(tilegrad_join_sources variable)
  if(DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  set(groups "")
  foreach(source IN LISTS ${variable})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE group)
    string(REGEX MATCH "^(backends/cpu/(tiles|pool)|autograd/checker|ops/elementwise|[a-z]+)" group ${group})
    list(APPEND groups ${group})
    string(APPEND includes_${group} "#include \"${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES groups)

  set(joined "")
  foreach(group IN LISTS groups)
    set(file ${PROJECT_BINARY_DIR}/unity/${group}.cpp)
    file(CONFIGURE OUTPUT ${file} CONTENT "${includes_${group}}" @ONLY)
    # Only a back end loops over elements, and only these three count in the time of a tiny op.
    if(NOT group MATCHES "^backends")
      set(level -O1)
      if(group MATCHES "^(framework|autograd|ops/elementwise)$")
        set(level -O2)
      endif()
      set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:${level}>)
    endif()
    list(APPEND joined ${file})
  endforeach()
  set(${variable} ${joined} PARENT_SCOPE)
endfunction()

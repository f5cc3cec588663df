# The ways that compile the whole library again are run by hand: see docs/contributing.md.
if(TILEGRAD_INSTALL)
  set(components "")
  foreach(component onnx mpi tokenizer)
    if(TARGET tilegrad::${component})
      list(APPEND components ${component})
    endif()
  endforeach()
  add_test(NAME package/installed
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh installed ${PROJECT_BINARY_DIR} "-DCOMPONENTS=${components}")
  add_test(NAME package/packed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh packed ${PROJECT_BINARY_DIR})
  set(environment CXX=${CMAKE_CXX_COMPILER} "CXXFLAGS=${CMAKE_CXX_FLAGS}"
                  LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/gpu/leaks.supp)
  set_tests_properties(package/installed package/packed PROPERTIES RESOURCE_LOCK install ENVIRONMENT "${environment}")
endif()
add_test(NAME package/unobtrusive COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh unobtrusive)

list(TRANSFORM include_folders PREPEND -I OUTPUT_VARIABLE include_flags)
set(compile_norms ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only ${include_flags}
                  ${CMAKE_CURRENT_SOURCE_DIR}/norm_warning.cpp)
add_test(NAME package/norm_without_warning COMMAND ${compile_norms} -Werror)
add_test(NAME package/norm_warning COMMAND ${compile_norms} -DAXES_IN_PLACE_OF_P)
set_tests_properties(package/norm_warning PROPERTIES PASS_REGULAR_EXPRESSION
                     "warning: [^\n]*is p, not the axes.*warning: [^\n]*is p, not the axis")

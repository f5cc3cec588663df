# The ways that compile the whole library again are run by hand: see docs/contributing.md.
if(TILEGRAD_INSTALL)
  set(components "")
  foreach(component onnx mpi)
    if(TARGET tilegrad::${component})
      list(APPEND components ${component})
    endif()
  endforeach()
  add_test(NAME package/installed
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh installed ${PROJECT_BINARY_DIR} "-DCOMPONENTS=${components}")
  add_test(NAME package/packed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh packed ${PROJECT_BINARY_DIR})
  set_tests_properties(package/installed package/packed PROPERTIES RESOURCE_LOCK install
                       ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS}")
endif()
add_test(NAME package/unobtrusive COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh unobtrusive)

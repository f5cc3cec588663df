# The ways that compile the whole library again are run by hand: see docs/contributing.md.
if(TILEGRAD_INSTALL)
  foreach(way installed packed)
    add_test(NAME package/${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${way} ${PROJECT_BINARY_DIR})
    set_tests_properties(package/${way} PROPERTIES RESOURCE_LOCK install
                         ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS}")
  endforeach()
endif()
add_test(NAME package/unobtrusive COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh unobtrusive)

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilegrad)
install(TARGETS tilegrad EXPORT tilegrad-targets)
if(TILEGRAD_NATIVE)
  install(CODE [[message(WARNING "This build has only this machine's kernels. For a package, set TILEGRAD_NATIVE=OFF.")]])
endif()
install(DIRECTORY include/tilegrad ${forwarding_folder}/tilegrad TYPE INCLUDE)
tilegrad_public_headers(public_headers)
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilegrad/${folder})
endforeach()
install(EXPORT tilegrad-targets NAMESPACE tilegrad:: DESTINATION ${package_folder})
install(FILES cmake/Findlibzip.cmake DESTINATION ${package_folder})

# Each component has a file of its own, so that users without its libraries can use the rest.
set(onnx_modules cmake/OnnxLibraries.cmake)
set(mpi_modules "")
set(tokenizer_modules cmake/FindPCRE2.cmake)
foreach(component onnx mpi tokenizer)
  if(TARGET tilegrad_${component})
    set_property(TARGET tilegrad_${component} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
    install(TARGETS tilegrad_${component} EXPORT tilegrad-${component}-targets)
    install(EXPORT tilegrad-${component}-targets NAMESPACE tilegrad:: DESTINATION ${package_folder})
    install(FILES ${${component}_modules} DESTINATION ${package_folder})
  endif()
endforeach()

configure_package_config_file(cmake/tilegrad-config.cmake.in tilegrad-config.cmake
                              INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(tilegrad-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilegrad-config.cmake ${PROJECT_BINARY_DIR}/tilegrad-config-version.cmake
        DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  # A static library names none of its dependencies itself. These are what its CMake package looks for.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "libfmt-dev, zlib1g-dev, libpng-dev, libjpeg-dev, libzip-dev")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libxtensor-dev, libonnx-dev, libprotobuf-dev, libopenmpi-dev, libpcre2-dev, \
ocl-icd-libopencl1 | libopencl1, pocl-opencl-icd | opencl-icd")
  set(CPACK_PACKAGE_CONTACT "The tilegrad developers")
  include(CPack)
endif()

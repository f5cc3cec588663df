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

if(TARGET tilegrad_onnx)
  set_property(TARGET tilegrad_onnx APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  install(TARGETS tilegrad_onnx EXPORT tilegrad-onnx-targets)
  install(EXPORT tilegrad-onnx-targets NAMESPACE tilegrad:: DESTINATION ${package_folder})
  install(FILES cmake/OnnxLibraries.cmake DESTINATION ${package_folder})
endif()

configure_package_config_file(cmake/tilegrad-config.cmake.in tilegrad-config.cmake
                              INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(tilegrad-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilegrad-config.cmake ${PROJECT_BINARY_DIR}/tilegrad-config-version.cmake
        DESTINATION ${package_folder})

# A file of its own, so that users without MPI can use the rest.
if(TARGET tilegrad_mpi)
  set_property(TARGET tilegrad_mpi APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  install(TARGETS tilegrad_mpi EXPORT tilegrad-mpi-targets)
  install(EXPORT tilegrad-mpi-targets NAMESPACE tilegrad:: DESTINATION ${package_folder})
endif()

if(TARGET tilegrad_tokenizer)
  set_property(TARGET tilegrad_tokenizer APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  install(TARGETS tilegrad_tokenizer EXPORT tilegrad-tokenizer-targets)
  install(EXPORT tilegrad-tokenizer-targets NAMESPACE tilegrad:: DESTINATION ${package_folder})
  install(FILES cmake/FindPCRE2.cmake DESTINATION ${package_folder})
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  # A static library names none of its dependencies itself. These are what its CMake package looks for.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "libfmt-dev, zlib1g-dev, libpng-dev, libjpeg-dev, libzip-dev")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libxtensor-dev, libonnx-dev, libprotobuf-dev, libopenmpi-dev, libpcre2-dev")
  set(CPACK_PACKAGE_CONTACT "The tilegrad developers")
  include(CPack)
endif()

find_package(fmt REQUIRED)

add_library(tilegrad_mpi exchange.cpp replicas.cpp)
add_library(tilegrad::mpi ALIAS tilegrad_mpi)
target_link_libraries(tilegrad_mpi PUBLIC tilegrad PRIVATE MPI::MPI_CXX fmt::fmt)
set_target_properties(tilegrad_mpi PROPERTIES EXPORT_NAME mpi VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR} POSITION_INDEPENDENT_CODE ON)

find_package(fmt REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
tilegrad_join_sources(sources)
add_library(tilegrad_onnx ${sources})
add_library(tilegrad::onnx ALIAS tilegrad_onnx)
# Of ONNX's libraries only the message classes are used, so files may be newer than they are.
target_link_libraries(tilegrad_onnx PUBLIC tilegrad PRIVATE ${tilegrad_onnx_prefix}onnx_proto protobuf::libprotobuf fmt::fmt)
# This code only builds graphs and calls ops, so it is built for a quick compile.
target_compile_options(tilegrad_onnx PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_target_properties(tilegrad_onnx PROPERTIES EXPORT_NAME onnx VERSION ${PROJECT_VERSION}
                                               SOVERSION ${PROJECT_VERSION_MAJOR} POSITION_INDEPENDENT_CODE ON
                                               UNITY_BUILD OFF)

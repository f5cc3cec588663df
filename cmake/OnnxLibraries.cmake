# Sets tilegrad_onnx_libraries_found. The build and the installed package both include this.

# Newer protobufs name their own dependencies only in a config file, which Debian 12's lacks.
find_package(Protobuf CONFIG QUIET)
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf QUIET)
endif()
if(TARGET protobuf::libprotobuf)
  find_package(ONNX CONFIG QUIET)
endif()

set(tilegrad_onnx_libraries_found FALSE)
foreach(prefix "" "ONNX::")
  if(TARGET ${prefix}onnx_proto)
    set(tilegrad_onnx_libraries_found TRUE)
    set(tilegrad_onnx_prefix "${prefix}")
  endif()
endforeach()

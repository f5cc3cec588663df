# Users write <tilegrad/ops/...>, so the build tree has an include/tilegrad/ with a link to each folder.
set(linked_folders ${library_folders} onnx mpi)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/tilegrad)
foreach(folder IN LISTS linked_folders)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/include/tilegrad/${folder} SYMBOLIC)
endforeach()
set(include_folders ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)

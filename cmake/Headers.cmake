# Users write <tilegrad/ops/...>, so the build tree has an include/tilegrad/ with a link to each folder.
set(linked_folders ${library_folders} models onnx mpi tokenizer)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/tilegrad)
foreach(folder IN LISTS linked_folders)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/include/tilegrad/${folder} SYMBOLIC)
endforeach()
set(include_folders ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)

# A released include path keeps working: where its header has moved, one that forwards stands in its place.
set(moved_headers
    autograd/profiler.hpp:program/profiler.hpp
    autograd/program.hpp:program/program.hpp
    ops/activation.hpp:ops/elementwise/activation.hpp
    ops/arithmetic.hpp:ops/elementwise/arithmetic.hpp
    ops/attention.hpp:ops/linear/attention.hpp
    ops/compare.hpp:ops/elementwise/compare.hpp
    ops/concat.hpp:ops/shape/concat.hpp
    ops/conv.hpp:ops/conv/conv.hpp
    ops/derivatives.hpp:ops/derivatives/derivatives.hpp
    ops/dropout.hpp:ops/elementwise/dropout.hpp
    ops/indexing.hpp:ops/indexing/indexing.hpp
    ops/loss.hpp:ops/loss/loss.hpp
    ops/math.hpp:ops/elementwise/math.hpp
    ops/matmul.hpp:ops/linear/matmul.hpp
    ops/normalization.hpp:ops/normalization/normalization.hpp
    ops/rearrange.hpp:ops/shape/rearrange.hpp
    ops/reduce.hpp:ops/reduction/reduce.hpp
    ops/softmax.hpp:ops/reduction/softmax.hpp
    ops/statistics.hpp:ops/reduction/statistics.hpp
    ops/views.hpp:ops/shape/views.hpp
    ops/window.hpp:ops/common/window.hpp)
set(forwarding_folder ${PROJECT_BINARY_DIR}/forwarding)
list(APPEND include_folders ${forwarding_folder})
foreach(pair IN LISTS moved_headers)
  string(REPLACE ":" ";" pair ${pair})
  list(POP_FRONT pair released present)
  file(CONFIGURE OUTPUT ${forwarding_folder}/tilegrad/${released} CONTENT "#include \"tilegrad/${present}\"\n")
endforeach()

# Sets `result` to the headers in the library's folders that those in include/tilegrad/ reach.
function(tilegrad_public_headers result)
  file(GLOB unread ${PROJECT_SOURCE_DIR}/include/tilegrad/*.hpp)
  set(found "")
  while(unread)
    list(POP_FRONT unread header)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
    file(STRINGS ${header} included REGEX "^#include \"tilegrad/.+/")
    list(TRANSFORM included REPLACE "^#include \"tilegrad/(.+)\".*" "\\1")
    list(REMOVE_ITEM included "" ${found})
    list(APPEND found ${included})
    list(TRANSFORM included PREPEND ${PROJECT_SOURCE_DIR}/)
    list(APPEND unread ${included})
  endwhile()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

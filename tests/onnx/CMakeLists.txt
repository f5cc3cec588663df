# What both the tests and the parity program need.
add_library(onnx_cases OBJECT node_cases.cpp export_cases.cpp export_dynamic_cases.cpp)
target_include_directories(onnx_cases PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(onnx_cases PUBLIC tilegrad::onnx fmt::fmt)
target_compile_options(onnx_cases PUBLIC -O0)

add_executable(onnx_test computed_inputs_test.cpp export_test.cpp import_test.cpp newer_ops_test.cpp subgraphs_test.cpp
                         writers_test.cpp functions_test.cpp onnx_library.cpp)
target_link_libraries(onnx_test PRIVATE onnx_cases test_support ${tilegrad_onnx_prefix}onnx protobuf::libprotobuf)
add_test(NAME onnx/onnx COMMAND onnx_test)

find_path(TILEGRAD_ONNX_TEST_DATA node PATHS /usr/share/libonnx-testdata/data NO_DEFAULT_PATH
          DOC "The data folder of the backend tests of ONNX 1.12")
if(TILEGRAD_ONNX_TEST_DATA)
  add_executable(onnx_node_test node_test.cpp)
  target_link_libraries(onnx_node_test PRIVATE onnx_cases test_support)
  target_compile_definitions(onnx_node_test PRIVATE TILEGRAD_ONNX_TEST_DATA="${TILEGRAD_ONNX_TEST_DATA}")
  add_test(NAME onnx/node COMMAND onnx_node_test)
else()
  message(STATUS "libonnx-testdata was not found, so only ./run parity runs ONNX's node tests")
endif()

if(TARGET finetune_onnx)
  add_test(NAME onnx/finetune COMMAND finetune_onnx --steps 250 --output ${CMAKE_CURRENT_BINARY_DIR}/finetuned.onnx)
  set_tests_properties(onnx/finetune PROPERTIES PASS_REGULAR_EXPRESSION "before 30\\.0. dB, after 30\\.[1-9]")
endif()

add_executable(parity_onnx parity_program.cpp)
target_link_libraries(parity_onnx PRIVATE onnx_cases)
set_target_properties(parity_onnx PROPERTIES OUTPUT_NAME onnx RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/parity)
add_dependencies(parity_programs parity_onnx)

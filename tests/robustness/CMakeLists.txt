add_library(trainer OBJECT trainer.cpp)
target_link_libraries(trainer PUBLIC test_support)

add_executable(threads_test threads_test.cpp)
target_link_libraries(threads_test PRIVATE trainer)
add_test(NAME robustness/threads COMMAND threads_test)
if(TARGET tilegrad::onnx)
  target_link_libraries(threads_test PRIVATE tilegrad::onnx)
  target_compile_definitions(threads_test PRIVATE TILEGRAD_TESTS_ONNX)
endif()

add_executable(exit_program exit_program.cpp)
target_link_libraries(exit_program PRIVATE trainer)
add_test(NAME robustness/exit COMMAND exit_program)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_test(NAME robustness/race_is_reported COMMAND threads_test [race])
  set_tests_properties(robustness/race_is_reported PROPERTIES PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
  # The other programs replace operator new, which ThreadSanitizer does not allow.
  return()
endif()

add_library(watched_heap OBJECT watched_heap.cpp)
target_link_libraries(watched_heap PUBLIC test_support)

add_executable(failures_test allocation_test.cpp exception_test.cpp)
target_link_libraries(failures_test PRIVATE trainer watched_heap)
add_test(NAME robustness/failures COMMAND failures_test)

add_executable(bounds_test bounds_test.cpp)
target_link_libraries(bounds_test PRIVATE trainer watched_heap)
add_test(NAME robustness/bounds COMMAND bounds_test)

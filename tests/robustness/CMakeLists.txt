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
  # The other programs replace operator new, or start threads after a fork. ThreadSanitizer allows neither.
  return()
endif()

add_executable(resume_test resume_test.cpp)
target_link_libraries(resume_test PRIVATE test_support)
add_test(NAME robustness/resume COMMAND resume_test)

add_library(watched_heap OBJECT watched_heap.cpp)
target_link_libraries(watched_heap PUBLIC test_support)

add_executable(failures_test allocation_test.cpp exception_test.cpp)
target_link_libraries(failures_test PRIVATE trainer watched_heap)
add_test(NAME robustness/failures COMMAND failures_test)

add_executable(bounds_test bounds_test.cpp)
target_link_libraries(bounds_test PRIVATE trainer watched_heap)
add_test(NAME robustness/bounds COMMAND bounds_test)

add_executable(scaling_test scaling_test.cpp)
target_link_libraries(scaling_test PRIVATE watched_heap)
add_test(NAME robustness/scaling COMMAND scaling_test)

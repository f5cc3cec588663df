add_executable(tokenizer_test tokenizer_test.cpp)
target_link_libraries(tokenizer_test PRIVATE test_support tilegrad::tokenizer)
add_test(NAME tokenizer COMMAND tokenizer_test)

add_executable(examples_test examples_test.cpp)
target_link_libraries(examples_test PRIVATE test_support)
target_compile_definitions(examples_test PRIVATE TILEGRAD_PROGRAMS_FOLDER="$<TARGET_FILE_DIR:classify>")
add_dependencies(examples_test superres classify segment detect char_lm fit_curve pinn finetune_images)
if(TARGET finetune_text)
  add_dependencies(examples_test finetune_text)
endif()
add_test(NAME examples COMMAND examples_test)

# The code of docs/custom-ops.md. It fails unless each check gives the verdict that the guide describes.
add_test(NAME examples/custom_op COMMAND custom_op --gpu opencl)
set_tests_properties(examples/custom_op PROPERTIES ENVIRONMENT
                                                   "LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/gpu/leaks.supp")

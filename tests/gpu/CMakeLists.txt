add_library(gpu_cases STATIC compare.cpp kernel_cases.cpp registry_cases.cpp stand_in.cpp training_cases.cpp)
target_include_directories(gpu_cases PUBLIC .. ${PROJECT_SOURCE_DIR}/examples ${PROJECT_SOURCE_DIR}/benchmarks)
target_link_libraries(gpu_cases PUBLIC tilegrad::tilegrad fmt::fmt)
target_compile_options(gpu_cases PUBLIC $<IF:$<CXX_COMPILER_ID:GNU>,-Og,-O0>)

# These run on the first OpenCL device, which in CI is PoCL on the CPU.
set(environment "LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp")
foreach(name IN ITEMS residency failures user_ops agreement)
  add_executable(gpu_${name}_test ${name}_test.cpp)
  target_link_libraries(gpu_${name}_test PRIVATE test_support gpu_cases)
endforeach()
foreach(name IN ITEMS residency failures user_ops)
  add_test(NAME gpu/${name} COMMAND gpu_${name}_test)
endforeach()
# Compiling the kernels takes minutes, so the parts start early and run side by side. A sanitizer sees only the host's
# code, which the first part reaches.
set(parts kernels)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  list(APPEND parts training float32 float64 float16 bfloat16)
endif()
foreach(part IN LISTS parts)
  add_test(NAME gpu/${part} COMMAND gpu_agreement_test [${part}])
  set_tests_properties(gpu/${part} PROPERTIES COST 100)
endforeach()
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES ENVIRONMENT ${environment})

if(NOT TARGET example_common)
  return()
endif()
set(workloads ${PROJECT_SOURCE_DIR}/benchmarks/workloads.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${workloads})
file(READ ${workloads} workloads)
file(CONFIGURE OUTPUT workloads_text.hpp CONTENT "inline constexpr const char* workloads_text = R\"(@workloads@)\";\n" @ONLY)

add_executable(gpu_check gpu_check.cpp timings.cpp)
target_include_directories(gpu_check PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gpu_check PRIVATE gpu_cases example_common nlohmann_json::nlohmann_json)
set_source_files_properties(timings.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_target_properties(gpu_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Oclgrind prints what it finds, and exits with 0 all the same.
find_program(OCLGRIND oclgrind)
if(OCLGRIND AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  set(debugger ${OCLGRIND} --data-races --num-threads 1)
  set(findings "data race|Invalid (read|write)|divergence|OCLGRIND|unaligned")
  foreach(shard RANGE 1)
    add_test(NAME gpu/oclgrind_${shard} COMMAND ${debugger} $<TARGET_FILE:gpu_check> --device opencl --size small --once
                                                --shards 2 --shard ${shard})
    set_tests_properties(gpu/oclgrind_${shard} PROPERTIES FAIL_REGULAR_EXPRESSION ${findings} COST 100)
  endforeach()
  foreach(fault IN ITEMS race overrun)
    add_test(NAME gpu/oclgrind_finds_${fault} COMMAND ${debugger} $<TARGET_FILE:gpu_user_ops_test> [${fault}])
    set_tests_properties(gpu/oclgrind_finds_${fault} PROPERTIES PASS_REGULAR_EXPRESSION ${findings})
  endforeach()
endif()

# The script that times PyTorch, as one archive that Python runs.
set(script ${CMAKE_CURRENT_BINARY_DIR}/time_pytorch)
set(tools ${PROJECT_SOURCE_DIR}/tools)
add_custom_target(
  time_pytorch
  COMMAND ${CMAKE_COMMAND} -E make_directory ${script}/suites
  COMMAND ${CMAKE_COMMAND} -E copy ${tools}/bench/time_pytorch.py ${script}/__main__.py
  COMMAND ${CMAKE_COMMAND} -E copy ${tools}/bench/peer_models.py ${tools}/bench/peer_language.py ${script}
  COMMAND ${CMAKE_COMMAND} -E copy ${tools}/parity/suites/__init__.py ${tools}/parity/suites/_models.py ${script}/suites
  COMMAND ${CMAKE_COMMAND} -E chdir ${script} ${CMAKE_COMMAND} -E tar cf ${PROJECT_BINARY_DIR}/bin/time_pytorch.pyz
          --format=zip __main__.py peer_models.py peer_language.py suites
  DEPENDS gpu_check
  VERBATIM)

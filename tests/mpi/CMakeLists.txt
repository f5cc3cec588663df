add_executable(replicas_test replicas_test.cpp)
target_link_libraries(replicas_test PRIVATE test_support tilegrad::mpi)
target_include_directories(replicas_test PRIVATE ${PROJECT_SOURCE_DIR}/examples)
add_executable(failing_rank failing_rank.cpp)
target_link_libraries(failing_rank PRIVATE tilegrad::mpi)

# Two ranks on this machine, over shared memory and loopback only, also as root and on a single core.
set(two_ranks
    ${CMAKE_COMMAND} -E env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1
    OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_oob_tcp_if_include=lo
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMP_NUM_THREADS=1
    # Open MPI does not free all that it allocates.
    LSAN_OPTIONS=detect_leaks=0 ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2)
# Catch2 3 would shuffle the cases, in another way on each rank.
add_test(NAME mpi/replicas COMMAND ${two_ranks} $<TARGET_FILE:replicas_test> --order decl)
add_test(NAME mpi/gpus COMMAND ${two_ranks} $<TARGET_FILE:replicas_test> [gpu])
set_tests_properties(mpi/replicas mpi/gpus PROPERTIES PROCESSORS 2)
# PoCL then offers two devices.
set_tests_properties(mpi/gpus PROPERTIES ENVIRONMENT "POCL_DEVICES=basic basic")

function(add_failure_test way message)
  add_test(NAME mpi/rank_${way}
           COMMAND ${CMAKE_COMMAND} "-DCOMMAND=${two_ranks};$<TARGET_FILE:failing_rank>;${way}" -DMESSAGE=${message}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_failure.cmake)
endfunction()
add_failure_test(throws "rank 1 has failed.*the disk is full")
add_failure_test(returns "rank 1 has finished")
add_failure_test(exits "[Ee]xit code: +3")
add_failure_test(stalls "has waited 0.5 s for the others")
add_failure_test(strays "rank 1 calls barrier")
add_failure_test(differs "every rank needs the same model")

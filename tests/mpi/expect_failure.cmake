# Runs COMMAND, which must end by itself with a status other than 0, and print MESSAGE.
execute_process(COMMAND ${COMMAND} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output TIMEOUT 120)
if(NOT status MATCHES "^[1-9][0-9]*$" OR NOT output MATCHES "${MESSAGE}")
  message(FATAL_ERROR "expected a failure that says '${MESSAGE}', but got status '${status}' and:\n${output}")
endif()

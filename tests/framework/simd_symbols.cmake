# Fails if an object compiled for AVX2 or AVX-512 holds a function that the linker could pick for other callers too,
# and that has such instructions. On an older CPU, that program would crash. Takes OBJDUMP, NM and OBJECTS.
set(checked 0)
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND ${NM} --defined-only ${object} OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " W [^\n]+" shared "${table}")
  # A level's namespace or number, or a vector wider than the baseline's, makes a name that level's own.
  list(FILTER shared EXCLUDE REGEX "4Avx2|6Avx512|SimdLevelE[12]|Dv(8|16|32|64)_[fij]|Dv(4|8)_[dlm]|avx")
  foreach(symbol IN LISTS shared)
    string(SUBSTRING ${symbol} 3 -1 symbol)
    execute_process(COMMAND ${OBJDUMP} --disassemble --no-show-raw-insn --section=.text.${symbol} ${object}
                    OUTPUT_VARIABLE code ERROR_QUIET)
    if(code MATCHES "\t(v|k)[a-z]")
      message(SEND_ERROR "${object}: ${symbol} has AVX instructions; see backends/cpu/simd/vec.hpp")
    endif()
  endforeach()
  math(EXPR checked "${checked} + 1")
endforeach()
if(checked EQUAL 0)
  message(FATAL_ERROR "There are no objects to check")
endif()

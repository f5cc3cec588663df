# Writes OUTPUT: builtin_ops(), which calls the function of each TILEGRAD_REGISTER_OPS line in SOURCES.
foreach(source IN LISTS SOURCES)
  file(STRINGS ${source} lines REGEX "^TILEGRAD_REGISTER_OPS\\(")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^TILEGRAD_REGISTER_OPS\\(([a-z0-9_]+).*" "\\1" family "${line}")
    string(APPEND declarations "void list_${family}_ops(OpList& list);\n")
    string(APPEND calls "    list_${family}_ops(list);\n")
  endforeach()
endforeach()

file(WRITE ${OUTPUT} "#include \"tilegrad/autograd/registry.hpp\"

namespace tilegrad::detail {

${declarations}
OpList builtin_ops() {
    OpList list;
${calls}    return list;
}

}  // namespace tilegrad::detail
")

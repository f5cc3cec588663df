# Writes OUTPUT, which defines gpu::kernel_file for the text of each of FILES.
set(text "#include <string_view>\nnamespace tilegrad::detail::gpu {\nstd::string_view kernel_file(std::string_view name) {\n")
foreach(file IN LISTS FILES)
  cmake_path(GET file STEM name)
  file(READ ${file} content)
  string(APPEND text "if (name == \"${name}\") return R\"kernel(${content})kernel\";\n")
endforeach()
file(WRITE ${OUTPUT} "${text}return {};\n}\n}\n")

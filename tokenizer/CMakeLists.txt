find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(tilegrad_tokenizer byte_pairs.cpp pattern.cpp tokenizer.cpp)
add_library(tilegrad::tokenizer ALIAS tilegrad_tokenizer)
target_link_libraries(tilegrad_tokenizer PUBLIC tilegrad PRIVATE PCRE2::8BIT fmt::fmt
                                                                 $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_compile_options(tilegrad_tokenizer PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_target_properties(tilegrad_tokenizer PROPERTIES EXPORT_NAME tokenizer VERSION ${PROJECT_VERSION}
                                                    SOVERSION ${PROJECT_VERSION_MAJOR} POSITION_INDEPENDENT_CODE ON)

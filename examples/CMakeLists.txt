find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

# The examples spend their time in the library, so they are built for a quick compile.
add_compile_options($<$<NOT:$<CONFIG:Debug>>:-O1>)

# What the examples share: flags, pictures, and the files of a long run.
file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(example_common STATIC ${common_sources})
target_include_directories(example_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(example_common PUBLIC tilegrad::tilegrad fmt::fmt PRIVATE CLI11::CLI11)
set_source_files_properties(common/flags.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Each folder with a main.cpp is one program, named after the folder.
file(GLOB mains CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */main.cpp)
if(NOT TARGET tilegrad::onnx)
  list(REMOVE_ITEM mains finetune_onnx/main.cpp)
endif()
if(NOT xtensor_FOUND)
  list(REMOVE_ITEM mains custom_op/main.cpp)
endif()
foreach(main IN LISTS mains)
  cmake_path(GET main PARENT_PATH name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE example_common)
  target_compile_definitions(${name} PRIVATE TILEGRAD_EXAMPLES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()

if(TARGET tilegrad::mpi)
  target_link_libraries(classify PRIVATE tilegrad::mpi)
  target_compile_definitions(classify PRIVATE TILEGRAD_WITH_MPI)
endif()
if(xtensor_FOUND)
  target_link_libraries(custom_op PRIVATE xtensor)
endif()
target_sources(tiles PRIVATE superres/photos.cpp)

if(TARGET tilegrad::onnx)
  target_sources(finetune_onnx PRIVATE superres/photos.cpp)
  target_link_libraries(finetune_onnx PRIVATE tilegrad::onnx)
endif()

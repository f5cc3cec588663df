# A user's project. check.sh copies it out of the checkout, and builds it in each way that users get tilegrad.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)
include(CTest)

if(WAY STREQUAL "subdirectory")
  add_subdirectory(${SOURCE} tilegrad)
elseif(WAY STREQUAL "fetch")
  include(FetchContent)
  FetchContent_Declare(tilegrad GIT_REPOSITORY ${SOURCE} GIT_TAG HEAD)
  FetchContent_MakeAvailable(tilegrad)
else()
  find_package(tilegrad 0.1 REQUIRED)
endif()

add_executable(train main.cpp)
target_link_libraries(train PRIVATE tilegrad::tilegrad)

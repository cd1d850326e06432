# A project of its own, as a user's would be. It takes an installed Quadriga, or fetches the
# repository that QUADRIGA_GIT names.
cmake_minimum_required(VERSION 4.4)
project(quadriga_examples LANGUAGES C)

if(QUADRIGA_GIT)
  include(FetchContent)
  FetchContent_Declare(quadriga GIT_REPOSITORY ${QUADRIGA_GIT} GIT_TAG HEAD)
  FetchContent_MakeAvailable(quadriga)
else()
  find_package(quadriga 0.1 REQUIRED)
endif()

add_executable(projection projection.c)
target_link_libraries(projection PRIVATE quadriga::quadriga)

add_executable(matmul matmul.c)
target_link_libraries(matmul PRIVATE quadriga::quadriga_static)

find_path(CUDA_HEADERS cuda_runtime_api.h PATHS /usr/local/cuda/include)
find_library(CUDA_RUNTIME NAMES cudart libcudart.so.13 PATHS /usr/local/cuda/lib64)
if(CUDA_HEADERS AND CUDA_RUNTIME)
  add_executable(cuda_graph cuda_graph.c)
  target_include_directories(cuda_graph SYSTEM PRIVATE ${CUDA_HEADERS})
  target_link_libraries(cuda_graph PRIVATE quadriga::quadriga ${CUDA_RUNTIME})
else()
  message(STATUS "cuda_graph is left out: it needs the CUDA runtime")
endif()

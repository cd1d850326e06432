# libquadriga, shared and static, from one set of objects.

file(GLOB library_sources CONFIGURE_DEPENDS api/*.c backends/*.c backends/cpu/*.c backends/cuda/*.c)
add_library(quadriga_objects OBJECT ${library_sources})
set(private_includes ${PROJECT_SOURCE_DIR}/api ${PROJECT_SOURCE_DIR}/api/include
                     ${PROJECT_SOURCE_DIR}/backends ${PROJECT_SOURCE_DIR}/kernels)
target_include_directories(quadriga_objects PRIVATE ${private_includes})
target_compile_definitions(quadriga_objects PRIVATE QG_VERSION="${PROJECT_VERSION}")
target_link_libraries(quadriga_objects PRIVATE OpenMP::OpenMP_C)

# Adds a backend if every variable after its name was found.
function(add_optional_backend name)
  string(TOUPPER ${name} upper)
  set(with_${name} FALSE PARENT_SCOPE)
  foreach(need QUADRIGA_${upper} ${ARGN})
    if(NOT ${need})
      message(STATUS "Quadriga: the ${name} backend is left out (${need} is ${${need}})")
      return()
    endif()
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS backends/${name}/*.c)
  target_sources(quadriga_objects PRIVATE ${sources})
  target_compile_definitions(quadriga_objects PRIVATE QG_WITH_${upper}=1)
  set(with_${name} TRUE PARENT_SCOPE)
endfunction()

find_path(OPENCL_HEADERS CL/cl.h)
add_optional_backend(opencl OPENCL_HEADERS)
if(with_opencl)
  target_include_directories(quadriga_objects SYSTEM PRIVATE ${OPENCL_HEADERS})
endif()

find_path(VULKAN_HEADERS vulkan/vulkan_core.h)
find_path(VOLK_SOURCE volk.c PATH_SUFFIXES volk)
find_program(GLSLANG NAMES glslangValidator glslang)
find_program(ZSTD zstd)
add_optional_backend(vulkan VULKAN_HEADERS VOLK_SOURCE GLSLANG ZSTD)
if(with_vulkan)
  target_include_directories(quadriga_objects SYSTEM PRIVATE ${VULKAN_HEADERS} ${VOLK_SOURCE})
endif()

include(cmake/Kernels.cmake)

add_library(quadriga SHARED $<TARGET_OBJECTS:quadriga_objects>)
add_library(quadriga_static STATIC $<TARGET_OBJECTS:quadriga_objects>)
set_target_properties(quadriga PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(quadriga_static PROPERTIES OUTPUT_NAME quadriga)
# Installed, the static library names its libraries, so that the package needs no others.
set(system_libraries ${OpenMP_C_LIB_NAMES} m ${CMAKE_DL_LIBS})
target_link_libraries(quadriga_static INTERFACE "$<INSTALL_INTERFACE:${system_libraries}>")
foreach(library quadriga quadriga_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api/include>)
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:OpenMP::OpenMP_C>
                                           $<BUILD_INTERFACE:Threads::Threads> m ${CMAKE_DL_LIBS})
  add_library(quadriga::${library} ALIAS ${library})
endforeach()

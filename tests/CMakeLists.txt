pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Tests link the static library, so that they can reach behind the API.
function(add_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:quadriga_objects,INCLUDE_DIRECTORIES>)
  target_compile_definitions(${name} PRIVATE $<TARGET_PROPERTY:quadriga_objects,COMPILE_DEFINITIONS>)
  target_link_libraries(${name} PRIVATE quadriga_tools quadriga_static)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

file(GLOB suite_sources CONFIGURE_DEPENDS test_*.c)
add_test_program(quadriga-tests suite.c ${suite_sources})
target_link_libraries(quadriga-tests PRIVATE PkgConfig::CMOCKA)
add_test(NAME suite COMMAND quadriga-tests)
# Vulkan's validation layers print their findings and let the call go on.
set_tests_properties(suite PROPERTIES TIMEOUT 3600 FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")

add_test_program(compile-cuda compile_cuda.c)
add_test_program(quadriga-planted planted_fault.c ${PROJECT_SOURCE_DIR}/tools/command/main.c)
target_link_options(quadriga-planted PRIVATE LINKER:--wrap=qg_product_q8_q4_k_plain)

find_program(PYTHON python3)
add_test(NAME command COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_command.py ${PROJECT_BINARY_DIR})
add_test(NAME generate COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_generate.py ${PROJECT_BINARY_DIR})

add_executable(example-matmul ${PROJECT_SOURCE_DIR}/examples/matmul.c)
target_link_libraries(example-matmul PRIVATE quadriga::quadriga)
set_target_properties(example-matmul PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Clang takes up to a minute to optimise one instrumented kernel, and under a second not to.
# Tracing a kernel's comparisons would only slow the fuzzer.
if(QUADRIGA_SANITIZE AND CMAKE_C_COMPILER_ID MATCHES "Clang")
  get_target_property(kernel_units quadriga_objects SOURCES)
  list(FILTER kernel_units INCLUDE REGEX "/kernels/")
  set_property(SOURCE ${kernel_units} TARGET_DIRECTORY quadriga_objects APPEND
               PROPERTY COMPILE_OPTIONS -O0 -fno-sanitize-coverage=trace-cmp)
endif()

add_subdirectory(faults)
add_subdirectory(fuzz)

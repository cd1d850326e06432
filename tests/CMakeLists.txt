pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Tests link the static library, so that they can reach behind the API.
function(add_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${private_includes})
  target_link_libraries(${name} PRIVATE quadriga_tools quadriga_static)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

add_test_program(compile-cuda compile_cuda.c)

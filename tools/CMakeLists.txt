# Everything here uses the public API alone.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

file(GLOB sources CONFIGURE_DEPENDS harness/*.c command/*.c)
list(FILTER sources EXCLUDE REGEX "main\\.c$")
add_library(quadriga_tools STATIC ${sources})
target_include_directories(quadriga_tools PUBLIC . ${PROJECT_SOURCE_DIR}/api/include)
target_link_libraries(quadriga_tools PUBLIC PkgConfig::JANSSON OpenMP::OpenMP_C m)

add_executable(quadriga_command command/main.c)
target_link_libraries(quadriga_command PRIVATE quadriga_tools quadriga)
set_target_properties(quadriga_command PROPERTIES OUTPUT_NAME quadriga
                                                  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

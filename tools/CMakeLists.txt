# Everything here uses the public API alone.
pkg_check_modules(TOOL_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL jansson libpcre2-8 libutf8proc)

file(GLOB sources CONFIGURE_DEPENDS harness/*.c engine/*.c command/*.c)
list(FILTER sources EXCLUDE REGEX "main\\.c$")
add_library(quadriga_tools STATIC ${sources})
target_include_directories(quadriga_tools PUBLIC . ${PROJECT_SOURCE_DIR}/api/include)
target_link_libraries(quadriga_tools PUBLIC PkgConfig::TOOL_LIBRARIES OpenMP::OpenMP_C m)

add_executable(quadriga_command command/main.c)
target_link_libraries(quadriga_command PRIVATE quadriga_tools quadriga)
set_target_properties(quadriga_command PROPERTIES OUTPUT_NAME quadriga
                                                  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

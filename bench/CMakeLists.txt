find_package(ggml QUIET)
if(NOT ggml_FOUND)
  message(STATUS "Quadriga: versus-ggml is left out (add an installed ggml to CMAKE_PREFIX_PATH)")
  return()
endif()

add_executable(versus-ggml versus_ggml.c ggml_chain.c ggml_encoders.c)
target_link_libraries(versus-ggml PRIVATE quadriga_tools quadriga ggml::ggml ggml::ggml-base)
set_target_properties(versus-ggml PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

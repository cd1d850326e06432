# Built by clang with QUADRIGA_SANITIZE=fuzzer-no-link,address,undefined. Any other build compiles
# the sources alone, which keeps them under its warnings and clang-tidy.
add_library(fuzz_support STATIC draft.c operands.c)
target_link_libraries(fuzz_support PUBLIC quadriga_tools quadriga_static)
add_test_program(fuzz-seeds seeds.c)
target_link_libraries(fuzz-seeds PRIVATE fuzz_support)
add_custom_target(fuzzers DEPENDS fuzz-seeds)

foreach(name gguf tokenizer operations)
  if(QUADRIGA_SANITIZE MATCHES "fuzzer")
    add_test_program(fuzz-${name} ${name}.c)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT ${name}.c)
  endif()
  target_link_libraries(fuzz-${name} PRIVATE fuzz_support)
  add_dependencies(fuzzers fuzz-${name})
endforeach()

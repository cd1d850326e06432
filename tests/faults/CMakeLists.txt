add_test_program(quadriga-races races.c threads.c scene.c)

# Sanitizers interpose on the same functions, and need more than the memory cap.
if(QUADRIGA_SANITIZE)
  return()
endif()
file(GLOB fault_tests CONFIGURE_DEPENDS test_*.c)
add_test_program(quadriga-faults main.c ledger.c host_memory.c drivers.c driver_calls.c scene.c
                 threads.c ../fuzz/draft.c ${fault_tests})
target_link_libraries(quadriga-faults PRIVATE PkgConfig::CMOCKA)
foreach(function malloc calloc realloc aligned_alloc posix_memalign free mmap munmap open_memstream
                 fclose dlsym)
  target_link_options(quadriga-faults PRIVATE LINKER:--wrap=${function})
endforeach()
add_test(NAME faults COMMAND quadriga-faults)
set_tests_properties(faults PROPERTIES TIMEOUT 1800 FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")

add_library(stand-in-cuda MODULE stand_in_cuda.c)
target_include_directories(stand-in-cuda PRIVATE $<TARGET_PROPERTY:quadriga_objects,INCLUDE_DIRECTORIES>)
set_target_properties(stand-in-cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
add_test(NAME faults-stand-in-cuda COMMAND quadriga-faults --device cuda:0)
set_tests_properties(faults-stand-in-cuda PROPERTIES TIMEOUT 600 ENVIRONMENT
  "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:stand-in-cuda>;QUADRIGA_NVRTC=$<TARGET_FILE:stand-in-cuda>")

# The extension module, with the library linked in. scikit-build-core starts here.
cmake_minimum_required(VERSION 4.4)
project(quadriga_python LANGUAGES C)

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
add_subdirectory(.. library EXCLUDE_FROM_ALL)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
python_add_library(_native MODULE USE_SABI 3.11 WITH_SOABI ${sources})
target_compile_options(_native PRIVATE -Wall -Wextra -Wshadow -Wvla -Wno-missing-field-initializers
                                       $<$<BOOL:${QUADRIGA_WERROR}>:-Werror>)
target_link_libraries(_native PRIVATE quadriga_static)
# Another libquadriga in the process must not stand in for this one.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS _native LIBRARY DESTINATION quadriga COMPONENT python)

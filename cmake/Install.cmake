# What `cmake --install` and CPack deliver.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/quadriga)
install(TARGETS quadriga quadriga_static EXPORT quadriga INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY api/include/ TYPE INCLUDE)
install(FILES LICENSE README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(EXPORT quadriga NAMESPACE quadriga:: FILE quadriga-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(quadriga-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/quadriga-config-version.cmake DESTINATION ${package_folder})

# Every path is relative, so that an archive works wherever it is unpacked.
file(RELATIVE_PATH includes_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
list(TRANSFORM system_libraries PREPEND -l OUTPUT_VARIABLE private_libraries)
list(JOIN private_libraries " " private_libraries)
file(CONFIGURE OUTPUT quadriga.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..

Name: quadriga
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${libdir}/@includes_from_libraries@
Libs: -L${libdir} -lquadriga
Libs.private: @private_libraries@
]])
install(FILES ${PROJECT_BINARY_DIR}/quadriga.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
if(QUADRIGA_TOOLS)
  set_target_properties(quadriga_command PROPERTIES INSTALL_RPATH $ORIGIN/${libraries_from_programs})
  install(TARGETS quadriga_command)
endif()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Quadriga project")
set(CPACK_PACKAGE_DESCRIPTION "One C API for fused projections, quantization, attention and sampling.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libzstd1)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libvulkan1, ocl-icd-libopencl1")
include(CPack)

include(CMakePackageConfigHelpers)

if(AITER_AOT_PYTHON OR AITER_AOT_TESTS)
  add_subdirectory(python)
endif()

set(kbundle_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kbundle)
install(TARGETS kbundle kbundle_static EXPORT kbundle-targets COMPONENT loader
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/loader/include/ TYPE INCLUDE COMPONENT loader)
install(EXPORT kbundle-targets NAMESPACE kbundle:: DESTINATION ${kbundle_dir} COMPONENT loader)
write_basic_package_version_file(kbundle-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/kbundle-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/kbundle-config-version.cmake
        DESTINATION ${kbundle_dir} COMPONENT loader)

# Relative to the .pc file, so that the prefix can be chosen at install time, and moved afterwards.
file(RELATIVE_PATH include_dir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(kbundle.pc.in kbundle.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kbundle.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT loader)

if(AITER_AOT_TOOLS)
  install(FILES cmake/aiter-aot-config.cmake DESTINATION share/cmake/aiter-aot COMPONENT tool)
  install(FILES completion/aiter-aot.bash RENAME aiter-aot
          DESTINATION share/bash-completion/completions COMPONENT tool)
  install(FILES completion/aiter-aot.zsh RENAME _aiter-aot
          DESTINATION share/zsh/site-functions COMPONENT tool)
  install(FILES completion/aiter-aot.fish DESTINATION share/fish/vendor_completions.d COMPONENT tool)
endif()

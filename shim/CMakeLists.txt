# aiter-aot carries the shim inside it, and writes it beside each file that it slims.
set(AITER_AOT_SHIM "" CACHE FILEPATH "A finished libkbslim.so.1 to carry, in place of this build's")

if(AITER_AOT_SHIM)
  set(shim ${AITER_AOT_SHIM})
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(kbslim MODULE $<TARGET_OBJECTS:shim_runtime>)
  target_link_libraries(kbslim PRIVATE shim_note)
  kbundle_self_contained(kbslim ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  # Other files' imports point into it, so it is never unloaded.
  target_link_options(kbslim PRIVATE -s LINKER:-soname,libkbslim.so.1,-z,nodelete,-z,now)
  set_target_properties(kbslim PROPERTIES SUFFIX .so.1)
  set(shim ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libkbslim.so.1)
  add_dependencies(slim_package kbslim)
else()
  set(shim /dev/null)
endif()

set_source_files_properties(../slim/package/shim_file.cpp TARGET_DIRECTORY slim_package PROPERTIES
  COMPILE_DEFINITIONS SHIM_PATH="${shim}" OBJECT_DEPENDS ${shim})

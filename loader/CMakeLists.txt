target_compile_definitions(loader_api PRIVATE KBUNDLE_VERSION="${PROJECT_VERSION}")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(../support/checksum_avx2.cpp TARGET_DIRECTORY support
                              PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
list(TRANSFORM loader_layers REPLACE .+ $<TARGET_OBJECTS:\\0> OUTPUT_VARIABLE objects)

# Programs link libkbundle.a with -lzstd and no -llz4, so it holds what it needs of a static LZ4.
if(LZ4_ARCHIVE MATCHES "\\.a$")
  add_custom_command(OUTPUT lz4.o DEPENDS ${LZ4_ARCHIVE}
    COMMAND ${CMAKE_LINKER} -r -u LZ4_decompress_safe_usingDict ${LZ4_ARCHIVE} -o lz4.o)
  set(lz4_object lz4.o)
else()
  set(lz4_shared lz4)
endif()

add_library(kbundle_static STATIC ${objects} ${lz4_object})
target_link_libraries(kbundle_static PUBLIC ${lz4_shared}
  $<BUILD_INTERFACE:${ZSTD_ARCHIVE}> "$<INSTALL_INTERFACE:zstd;stdc++>" ${CMAKE_DL_LIBS} pthread)
set_target_properties(kbundle_static PROPERTIES OUTPUT_NAME kbundle EXPORT_NAME static)

# Makes a library carry its own zstd, LZ4 and C++ runtime and hide them, so that it needs only libc and
# cannot clash with the versions in the process that loads it.
function(kbundle_self_contained library exports)
  target_link_libraries(${library} PRIVATE ${ZSTD_ARCHIVE} ${LZ4_ARCHIVE} ${CMAKE_DL_LIBS} pthread)
  target_link_options(${library} PRIVATE
                      -static-libstdc++ -static-libgcc LINKER:-z,now,--version-script=${exports})
  set_target_properties(${library} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

add_library(kbundle SHARED ${objects})
kbundle_self_contained(kbundle ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
set_target_properties(kbundle PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

foreach(library kbundle kbundle_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endforeach()

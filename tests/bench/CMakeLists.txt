# Built by the script that runs each.
add_executable(read_bench EXCLUDE_FROM_ALL read_bench.cpp)
target_link_libraries(read_bench PRIVATE
  kbundle fmt::fmt ${ZSTD_ARCHIVE} lzma ${ZLIB_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
add_executable(lookup_bench EXCLUDE_FROM_ALL lookup_bench.cpp)
target_link_libraries(lookup_bench PRIVATE kbundle ${CMAKE_DL_LIBS})

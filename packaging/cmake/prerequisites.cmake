# Names everything that is missing in one message, for those who build with pip or plain CMake.
set(missing_packages)

# need(path|library|program VARIABLE DEBIAN_PACKAGE NAME...)
macro(need kind variable package)
  cmake_language(CALL find_${kind} ${variable} NAMES ${ARGN})
  if(NOT ${variable})
    list(APPEND missing_packages ${package})
  endif()
endmacro()

need(path XXHASH_INCLUDE_DIR libxxhash-dev xxhash.h)
need(path LZ4_INCLUDE_DIR liblz4-dev lz4.h)
need(library LZ4_ARCHIVE liblz4-dev liblz4.a lz4)
need(path ZSTD_INCLUDE_DIR libzstd-dev zstd.h)
need(library ZSTD_ARCHIVE libzstd-dev libzstd.a)
if(AITER_AOT_TOOLS)
  need(program LLVM_CONFIG llvm-22-dev llvm-config-22 llvm-config)
  need(path CLI11_INCLUDE_DIR libcli11-dev CLI/CLI.hpp)
  need(path CSV_INCLUDE_DIR libcsv-dev csv.h)
  need(library CSV_LIBRARY libcsv-dev csv)  # shared, since it is under the LGPL
  need(path CURL_INCLUDE_DIR libcurl4-openssl-dev curl/curl.h)  # it is opened at run time
  need(path FMT_INCLUDE_DIR libfmt-dev fmt/core.h)
  need(path RE2_INCLUDE_DIR libre2-dev re2/re2.h)
  need(library RE2_ARCHIVE libre2-dev libre2.a re2)
  need(path TOML_INCLUDE_DIR libtomlplusplus-dev toml++/toml.h)
  need(path ZLIB_INCLUDE_DIR zlib1g-dev zlib.h)
  need(path ZYDIS_INCLUDE_DIR libzydis-dev Zydis/Zydis.h)
  need(library ZYDIS_LIBRARY libzydis-dev Zydis)
  need(library MINIZIP_ARCHIVE libminizip-dev libminizip.a minizip)
endif()

if(missing_packages)
  list(REMOVE_DUPLICATES missing_packages)
  list(JOIN missing_packages " " names)
  message(FATAL_ERROR "Libraries are missing. Run scripts/setup, or install these or their "
                      "equivalents:\n  apt-get install ${names}")
endif()

find_package(Threads REQUIRED)
if(NOT AITER_AOT_TOOLS)
  return()
endif()
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

function(llvm_config variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${variable} ${output} PARENT_SCOPE)
endfunction()
llvm_config(llvm_include_dir --includedir)
llvm_config(llvm_archives --link-static --libfiles object binaryformat demangle)

# Static, because the shared LLVM takes eight times as long to start.
add_library(llvm_object INTERFACE)
target_include_directories(llvm_object SYSTEM INTERFACE ${llvm_include_dir})
target_link_libraries(llvm_object INTERFACE ${llvm_archives} z zstd)

add_library(csv_parser INTERFACE)
target_include_directories(csv_parser SYSTEM INTERFACE ${CSV_INCLUDE_DIR})
target_link_libraries(csv_parser INTERFACE ${CSV_LIBRARY})

add_library(zydis INTERFACE)
target_include_directories(zydis SYSTEM INTERFACE ${ZYDIS_INCLUDE_DIR})
target_link_libraries(zydis INTERFACE ${ZYDIS_LIBRARY})

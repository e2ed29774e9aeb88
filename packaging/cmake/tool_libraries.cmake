# Targets for the command's libraries, which prerequisites.cmake has found. They are static where
# they can be, since a build starts the command thousands of times.
find_package(CLI11 REQUIRED)

# From 12.2 on, fmt/core.h has no fmt::format unless asked. Before, it is the quicker header.
if(fmt_VERSION VERSION_GREATER_EQUAL 12.2)
  target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()

llvm_config(llvm_include_dir --includedir)
llvm_config(llvm_system_libraries --link-static --system-libs)
# We have found zlib and zstd ourselves, and use no part of LLVM that needs the other two.
list(FILTER llvm_system_libraries EXCLUDE REGEX "(-l|/lib)(z|zstd|xml2|z3)(\\.[^/]*)?$")

function(add_llvm_library name)
  llvm_config(archives --link-static --libfiles ${ARGN})
  add_library(${name} INTERFACE)
  target_include_directories(${name} SYSTEM INTERFACE ${llvm_include_dir})
  target_link_libraries(${name} INTERFACE
    ${archives} ${llvm_system_libraries} ${ZLIB_LIBRARY} ${ZSTD_ARCHIVE} Threads::Threads)
endfunction()
add_llvm_library(llvm_object object binaryformat demangle)
add_llvm_library(llvm_x86 x86disassembler x86desc x86info)

add_library(re2_library INTERFACE)
file(STRINGS ${RE2_INCLUDE_DIR}/re2/re2.h abseil_includes REGEX "#include \"absl/")
if(abseil_includes)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(RE2 REQUIRED re2)
  list(FILTER RE2_STATIC_LIBRARIES EXCLUDE REGEX "^(re2|atomic|dl|m|pthread|rt)$")
  foreach(name ${RE2_STATIC_LIBRARIES})
    find_library(RE2_NEEDS_${name} NAMES lib${name}.a ${name} NAMES_PER_DIR
                 HINTS ${RE2_STATIC_LIBRARY_DIRS} REQUIRED)
    list(APPEND re2_needs ${RE2_NEEDS_${name}})
  endforeach()
  # pkg-config's order does not suit archives. One item, so that CMake keeps the group together.
  list(REMOVE_DUPLICATES re2_needs)
  list(JOIN re2_needs , re2_needs)
  target_link_libraries(re2_library INTERFACE -Wl,--start-group,${RE2_ARCHIVE},${re2_needs},--end-group)
else()
  target_link_libraries(re2_library INTERFACE ${RE2_ARCHIVE})
endif()

find_package(CLI11 REQUIRED)
find_library(RE2_ARCHIVE NAMES libre2.a re2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/aot/cli/")
add_library(aot STATIC ${sources} embedded.cpp)
target_link_libraries(aot PUBLIC bundler tuning ${RE2_ARCHIVE})

file(GLOB embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ../tuning/presets/*.toml
     ../kernels/*.toml ../kernels/*.h ../kernels/*.hip ../kernels/tables/*.csv)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${embedded}" -DOUTPUT=embedded.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/manifest/embed.cmake
  DEPENDS manifest/embed.cmake ${embedded_paths}
  VERBATIM)

file(GLOB_RECURSE commands CONFIGURE_DEPENDS cli/*.cpp)
add_executable(aiter-aot ${commands})
target_link_libraries(aiter-aot PRIVATE aot packaging CLI11::CLI11)
# Optimising the argument parser triples its compile time, and saves nothing that can be measured.
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
install(TARGETS aiter-aot COMPONENT tool)

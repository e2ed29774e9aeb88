file(GLOB embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ../tuning/presets/*.toml
     ../kernels/*.toml ../kernels/*.h ../kernels/*.hip ../kernels/tables/*.csv cc/hip/*.hip
     tuner/bench/*.py ../packaging/completion/*
     ../packaging/python/kbundle/warmup/*.py ../packaging/python/kbundle/_startup/*.py
     ../packaging/python/kbundle/_installed.py ../packaging/python/kbundle/errors.py)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${embedded}" -DOUTPUT=embedded.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/manifest/embed.cmake
  DEPENDS manifest/embed.cmake ${embedded_paths}
  VERBATIM)

add_library(embedded_files STATIC embedded.cpp)
target_link_libraries(aot_manifest PRIVATE embedded_files)

add_executable(aiter-aot $<TARGET_OBJECTS:aot_cli>)
target_link_libraries(aiter-aot PRIVATE aot_cli_commands)
# The argument parser takes long to optimise. With -O0, though, the linker would give the whole
# program its unoptimised copies of std::string's functions.
target_compile_options(aot_cli PRIVATE $<$<CONFIG:Release>:-O1>)
install(TARGETS aiter-aot COMPONENT tool)

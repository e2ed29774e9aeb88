# What the fuzzers, the damage test and the fault test all do with a bundle.
add_library(bundle_probe OBJECT forgery.cpp survey.cpp)
target_link_libraries(bundle_probe PUBLIC kbundle_static)

add_executable(damage damage.cpp)
target_link_libraries(damage PRIVATE bundle_probe)

add_executable(starve starve.cpp)
target_link_libraries(starve PRIVATE bundle_probe)
target_link_options(starve PRIVATE LINKER:--wrap=malloc,--wrap=_Znwm,--wrap=_Znam
                                   LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/starve.map)

add_executable(fuzz EXCLUDE_FROM_ALL targets.cpp)
target_link_libraries(fuzz PRIVATE bundle_probe aot_build aot_stubs slim_library)

if(AITER_AOT_SANITIZE)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  foreach(layer ${loader_layers})
    target_compile_options(${layer} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  set(parsers tuning/csv/cells.cpp tuning/csv/csv.cpp tuning/csv/record_reader.cpp
              support/host/text_file.cpp bundler/input/code_object.cpp
              bundler/input/file_scanner.cpp bundler/input/host_file.cpp
              bundler/input/offload_bundle.cpp bundler/input/other_code.cpp aot/plan/targets.cpp
              aot/manifest/pattern.cpp aot/cache/includes.cpp aot/cache/probes.cpp
              aot/cache/depfile.cpp bundler/jit/pickle.cpp bundler/patch/parser.cpp
              bundler/patch/source_finder.cpp)
  list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
  foreach(folder analysis code elf library)
    file(GLOB sources ${PROJECT_SOURCE_DIR}/slim/${folder}/*.cpp)
    list(APPEND parsers ${sources})
  endforeach()
  set_source_files_properties(${parsers} DIRECTORY ${PROJECT_SOURCE_DIR}
                              PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link
                                         SKIP_PRECOMPILE_HEADERS ON)

  # Unoptimised, a file takes longer to parse its headers than to compile.
  set_target_properties(${loader_layers} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_precompile_headers(support_host PRIVATE <algorithm> <filesystem> <functional> <map> <optional>
    <set> <span> <string> <thread> <unordered_map> <variant> <vector> <fmt/format.h>)
  list(REMOVE_ITEM tool_layers support_host aot_cli)
  foreach(target ${tool_layers})
    target_precompile_headers(${target} REUSE_FROM support_host)
  endforeach()
endif()

find_path(HSA_INCLUDE_DIR hsa/hsa_ext_amd.h PATHS /opt/rocm/include REQUIRED)

add_library(fake_hsa SHARED agents.cpp executables.cpp log.cpp memory.cpp queues.cpp signals.cpp
                            unsupported.c)
target_include_directories(fake_hsa SYSTEM PRIVATE ${HSA_INCLUDE_DIR})
target_link_libraries(fake_hsa PRIVATE fake_image Threads::Threads)
# conda-forge's HIP brings a newer libstdc++, which it cannot load once the system's is loaded.
target_link_options(fake_hsa PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/fake_hsa.map)

# Once it is loaded, HIP takes it for the real library by its soname. It has a folder of its own so
# that nothing finds it by accident.
set_target_properties(fake_hsa PROPERTIES OUTPUT_NAME hsa-runtime64 SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fake_hsa)

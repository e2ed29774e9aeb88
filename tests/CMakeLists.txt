find_package(doctest REQUIRED)

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE aot_build slim_analysis doctest::doctest)
# Optimising assertions takes longer than running them.
target_compile_options(unit_tests PRIVATE -O0)
add_test(NAME unit COMMAND unit_tests)
add_subdirectory(kernels)
add_subdirectory(fakes)
add_subdirectory(bench)
add_subdirectory(fuzz)

# The built-in kernels' own source, run on the host as each kind of GPU would compile it.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(project_dir ${PROJECT_SOURCE_DIR}/kernels)
file(GLOB tables CONFIGURE_DEPENDS ${project_dir}/tables/*.csv)
add_test(NAME kernel_tables
         COMMAND ${Python3_EXECUTABLE} ${project_dir}/make_tables.py --check)

include(CheckSourceCompiles)
check_source_compiles(CXX "_Float16 half; int main() {}" HAS_FLOAT16)
if(NOT HAS_FLOAT16)
  add_test(NAME kernels_need_Float16_as_in_gcc_12 COMMAND false)
  set_tests_properties(kernels_need_Float16_as_in_gcc_12 PROPERTIES SKIP_RETURN_CODE 1)
  return()
endif()

add_library(kernel_checks OBJECT ../unit/main.cpp attention_test.cpp gemm_test.cpp harness.cpp
                                 host_gpu.cpp rmsnorm_test.cpp)
target_link_libraries(kernel_checks PUBLIC doctest::doctest)
# A fortified longjmp refuses to change stacks.
target_compile_options(kernel_checks PRIVATE -O1 -U_FORTIFY_SOURCE)
set_source_files_properties(../unit/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(host_gpu.cpp PROPERTIES COMPILE_OPTIONS -O2)

# Tests the untuned ops, the default kernels and the tiles that the tables name for `tiles_of`,
# with the macros that the compiler defines for `arch`.
function(add_kernel_tests arch family tiles_of)
  set(list ${CMAKE_CURRENT_BINARY_DIR}/${arch}/instances.inc)
  # Written while configuring, so that clang-tidy finds it without a build.
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${arch})
  execute_process(COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/list_instances.py
                          ${project_dir}/aot.toml ${tiles_of}
                  OUTPUT_VARIABLE instances COMMAND_ERROR_IS_FATAL ANY)
  file(CONFIGURE OUTPUT ${list} CONTENT "${instances}" @ONLY)

  set(target kernel_tests_${arch})
  add_executable(${target} instances.cpp)
  target_link_libraries(${target} PRIVATE kernel_checks)
  target_include_directories(${target} BEFORE PRIVATE shim ${CMAKE_CURRENT_BINARY_DIR}/${arch})
  target_compile_definitions(${target} PRIVATE __${arch}__ __${family}__)
  target_compile_options(${target} PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas -Wno-psabi
                                           $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  add_test(NAME kernels_${arch} COMMAND ${target})
endfunction()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS list_instances.py
                                       ${project_dir}/aot.toml ${tables})
add_kernel_tests(gfx942 GFX9 gfx942)
add_kernel_tests(gfx950 GFX9 gfx950)
# The fallback, in waves of 64 and of 32.
add_kernel_tests(gfx908 GFX9 none)
add_kernel_tests(gfx1100 GFX11 gfx942)

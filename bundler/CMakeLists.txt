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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(bundler STATIC ${sources})
target_link_libraries(bundler PUBLIC support_host)

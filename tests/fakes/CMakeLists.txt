add_library(fake_compute OBJECT fake_compute.cpp fake_globals.cpp)
add_library(fake_image STATIC fake_image.cpp)
target_link_libraries(fake_image PUBLIC llvm_object)
add_library(fake_hip_objects OBJECT fake_hip.cpp)
target_link_libraries(fake_hip_objects PUBLIC fake_image)
set_target_properties(fake_compute fake_image fake_hip_objects PROPERTIES
                      POSITION_INDEPENDENT_CODE ON)

# HIP 5 differs in what it exports, which no variable can change.
foreach(library fake_hip fake_hip5)
  add_library(${library} SHARED)
  target_link_libraries(${library} PRIVATE fake_compute fake_hip_objects)
  target_link_options(${library} PRIVATE
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${library}.map)
endforeach()
add_dependencies(fake_hip fake_hip5)

add_library(fake_cuda SHARED fake_cuda.cpp)
target_link_libraries(fake_cuda PRIVATE fake_compute llvm_object)
target_link_options(fake_cuda PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/fake_cuda.map)

add_library(fake_cudart SHARED fake_cudart.c)
add_library(fake_cudart_static STATIC fake_cudart.c)
set_target_properties(fake_cudart_static PROPERTIES POSITION_INDEPENDENT_CODE ON
                                                    C_VISIBILITY_PRESET hidden)

add_library(running_hip_7 MODULE running_hip_7.c)
add_library(failing_disk MODULE failing_disk.c)

add_subdirectory(hsa)

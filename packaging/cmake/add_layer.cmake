# The functions of layers.cmake: add_layer(FOLDER [USES folder...] [LINKS library...]).
# Each appends its target to the list `loader_layers`, `shim_layers` or `tool_layers`.

macro(start_layer folder kind list)
  cmake_parse_arguments(layer "" "" "USES;LINKS" ${ARGN})
  string(REPLACE / _ target ${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${target} ${kind} ${sources})
  set(${list} ${${list}} ${target} PARENT_SCOPE)
endmacro()

macro(fit_for_shared_library)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endmacro()

# Its objects go into both libkbundle.so and libkbundle.a.
function(add_loader_layer folder)
  start_layer(${folder} OBJECT loader_layers ${ARGN})
  if(folder MATCHES ^loader/)
    target_include_directories(${target} PRIVATE loader/include)
  endif()
  fit_for_shared_library()
endfunction()

macro(link_layer)
  list(TRANSFORM layer_USES REPLACE / _)
  list(REMOVE_ITEM layer_USES ${loader_layers})
  target_link_libraries(${target} PUBLIC ${layer_USES} kbundle_static ${layer_LINKS})
endmacro()

# It is built only for what links it, since the shim is for x86-64 alone.
function(add_shim_layer folder)
  start_layer(${folder} "STATIC;EXCLUDE_FROM_ALL" shim_layers ${ARGN})
  link_layer()
  fit_for_shared_library()
endfunction()

function(add_layer folder)
  start_layer(${folder} STATIC tool_layers ${ARGN})
  link_layer()
endfunction()

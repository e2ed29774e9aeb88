find_package(Python 3.10 COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.10 or later, with its headers. "
                      "On Debian: apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# From Python 3.12 on, one build serves every later version.
nanobind_add_module(kbundle_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN kbundle
                    native/module.cpp native/launch.cpp native/globals.cpp native/gil.c)
# nanobind's own sources are not held to this project's warnings.
get_target_property(nanobind_library kbundle_python LINK_LIBRARIES)
set_target_properties(${nanobind_library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(${nanobind_library} PRIVATE -w)

target_link_libraries(kbundle_python PRIVATE kbundle_static)
kbundle_self_contained(kbundle_python ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

# build/python can be put on PYTHONPATH.
set(package_dir ${PROJECT_BINARY_DIR}/python/kbundle)
set_target_properties(kbundle_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package_dir})
file(MAKE_DIRECTORY ${package_dir})
file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kbundle CONFIGURE_DEPENDS kbundle/*)
list(REMOVE_ITEM files __pycache__)
foreach(file ${files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kbundle/${file} ${package_dir}/${file} SYMBOLIC)
endforeach()

install(TARGETS kbundle_python DESTINATION kbundle COMPONENT python EXCLUDE_FROM_ALL)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tuning STATIC ${sources})
target_link_libraries(tuning PUBLIC support_host PRIVATE ${CSV_LIBRARY})
target_include_directories(tuning SYSTEM PRIVATE ${CSV_INCLUDE_DIR})

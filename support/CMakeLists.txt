file(GLOB sources CONFIGURE_DEPENDS host/*.cpp)
add_library(support_host STATIC ${sources})
target_link_libraries(support_host PUBLIC kbundle_static llvm_object fmt::fmt Threads::Threads)

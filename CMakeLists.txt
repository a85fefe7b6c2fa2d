cmake_minimum_required(VERSION 3.18)
project(cutaway LANGUAGES C)

file(GLOB_RECURSE AGENT_SOURCES CONFIGURE_DEPENDS native/*.c)
add_library(cutaway-agent MODULE ${AGENT_SOURCES})
set_target_properties(cutaway-agent PROPERTIES PREFIX "" OUTPUT_NAME cutaway_agent
                      C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_include_directories(cutaway-agent PRIVATE native)
# Fortified string calls abort, and inline wrappers would clash with the hooks.
target_compile_options(cutaway-agent PRIVATE -O2 -U_FORTIFY_SOURCE -D_GNU_SOURCE
                       -fasynchronous-unwind-tables -Wall -Wextra -Wshadow)
# Lazy binding would run the loader inside a signal handler.
target_link_options(cutaway-agent PRIVATE -Wl,-z,now -Wl,-z,nodelete -Wl,-Bsymbolic -Wl,--build-id)
target_link_libraries(cutaway-agent PRIVATE dl pthread)

option(CUTAWAY_WERROR "Treat warnings as errors" OFF)
if(CUTAWAY_WERROR)
  target_compile_options(cutaway-agent PRIVATE -Werror)
endif()

install(TARGETS cutaway-agent LIBRARY DESTINATION cutaway)

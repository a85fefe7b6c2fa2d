cmake_minimum_required(VERSION 3.18)
project(cutaway LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(native)
# Fortified string calls abort, and inline wrappers would clash with the hooks.
add_compile_options(-O2 -U_FORTIFY_SOURCE -D_GNU_SOURCE -fasynchronous-unwind-tables -Wall -Wextra
                    -Wshadow -Wno-missing-field-initializers)
# A wide load of fields that were just stored one by one stalls the probes.
add_compile_options(-fno-tree-vectorize -fno-tree-slp-vectorize)
# It is unsigned on Arm.
add_compile_options(-fsigned-char)
option(CUTAWAY_WERROR "Treat warnings as errors" OFF)
if(CUTAWAY_WERROR)
  add_compile_options(-Werror)
endif()

function(add_part name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
endfunction()

set(arch ${PROJECT_SOURCE_DIR}/native/arch/${CMAKE_SYSTEM_PROCESSOR})
add_part(walkers ${arch}/*.c native/base/*.c native/spool/*.c native/walk/*/*.c)
add_part(core native/agent/*.c native/agent/*/*.c native/methods/cpu/*.c
         native/methods/tasks/*.c)
add_part(calls native/methods/calls/*.c)
# Functions are patched only on a processor that has a folder for it.
if(EXISTS ${arch}/patching)
  file(GLOB patching CONFIGURE_DEPENDS ${arch}/patching/*.c native/methods/calls/patching/*.c)
  target_sources(calls PRIVATE ${patching})
  target_compile_definitions(calls PRIVATE CAN_PATCH)
  # Zig's compiler takes the first option and ignores it.
  set(no_vectors -mgeneral-regs-only -mno-sse -mno-sse2 -mno-mmx)
  set_source_files_properties(native/methods/calls/patching/probes.c
                              PROPERTIES COMPILE_OPTIONS "${no_vectors}")
endif()
add_part(locks native/methods/locks/*.c)
add_part(memory native/methods/heap/*.c)

# An exported hook costs every call a jump, so a program is given only those that its methods need.
function(add_agent)
  string(JOIN _ name cutaway_agent ${ARGN})
  add_library(${name} MODULE)
  set_target_properties(${name} PROPERTIES PREFIX "")
  # Lazy binding would run the loader inside a signal handler.
  target_link_options(${name} PRIVATE -Wl,-z,now -Wl,-z,nodelete -Wl,-Bsymbolic -Wl,--build-id
                      -Wl,--version-script=${arch}/versions.map -Wl,-soname,${name}.so)
  # The versions are also of hooks that only some agents have. Nothing names the entries in the
  # sections of methods and of forgettable variables, so lld would drop them.
  if(CMAKE_C_COMPILER_ID STREQUAL Clang)
    target_link_options(${name} PRIVATE -Wl,--undefined-version -Wl,--no-gc-sections)
  endif()
  # Not libdl or libpthread: on an old glibc, they would change a program that lacks them.
  target_link_libraries(${name} PRIVATE walkers core ${ARGN})
  install(TARGETS ${name} LIBRARY DESTINATION cutaway)
endfunction()

foreach(calls "" calls)
  foreach(locks "" locks)
    foreach(memory "" memory)
      add_agent(${calls} ${locks} ${memory})
    endforeach()
  endforeach()
endforeach()

file(GLOB outside CONFIGURE_DEPENDS native/outside/*.c ${arch}/tracing/*.c)
add_library(cutaway_outside MODULE ${outside})
set_target_properties(cutaway_outside PROPERTIES PREFIX "")
target_link_libraries(cutaway_outside PRIVATE walkers dl pthread)
install(TARGETS cutaway_outside LIBRARY DESTINATION cutaway)

# It is never loaded. The recorder copies its code, which must fit at the end of another's page.
add_library(cutaway_loader MODULE native/loader/loader.c)
set_target_properties(cutaway_loader PROPERTIES PREFIX "")
target_compile_options(cutaway_loader PRIVATE -Os -fno-stack-protector -fno-builtin
                       -fno-jump-tables -fcf-protection=none)
target_compile_options(cutaway_loader PRIVATE
                       $<$<C_COMPILER_ID:Clang>:-Wno-gnu-variable-sized-type-not-at-end>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64) # That page may demand landing pads.
  target_compile_options(cutaway_loader PRIVATE -mbranch-protection=bti)
endif()
install(TARGETS cutaway_loader LIBRARY DESTINATION cutaway)

# kiln_library(NAME [LONG_DOUBLE] [GLUE] SOURCES ... [USES ...]): the static library kiln_NAME.
# GCC may park a double in an x87 register, which turns a stale marker into a plain NaN. So only a library that needs
# LONG_DOUBLE gets those registers, and it must not carry stored samples. GLUE has no hot loop, and is built in less time.
function(kiln_library name)
  cmake_parse_arguments(arg "LONG_DOUBLE;GLUE" "" "SOURCES;USES" ${ARGN})
  add_library(kiln_${name} STATIC ${arg_SOURCES})
  target_include_directories(kiln_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  if(NOT arg_LONG_DOUBLE)
    target_compile_options(kiln_${name} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-mno-80387>")
  endif()
  if(arg_GLUE OR name MATCHES "_testing$")
    target_compile_options(kiln_${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O1>")
  endif()
  if(name MATCHES "_testing$")
    set_target_properties(kiln_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_link_libraries(kiln_${name} PUBLIC ${arg_USES})
endfunction()

# kiln_test(NAME [OPTIMIZED] SOURCES ... [USES ...]): the GoogleTest program NAME_test, built by the target `tests`.
# Test programs run from the repository's root. Only one whose own code loops over much data repays being OPTIMIZED.
add_custom_target(tests)
include(GoogleTest)
function(kiln_test name)
  cmake_parse_arguments(arg "OPTIMIZED" "" "SOURCES;USES" ${ARGN})
  add_executable(${name}_test EXCLUDE_FROM_ALL ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O$<BOOL:${arg_OPTIMIZED}>>")
  add_dependencies(tests ${name}_test)
  gtest_discover_tests(${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DISCOVERY_MODE PRE_TEST
                       DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

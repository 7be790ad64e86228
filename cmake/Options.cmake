set(KILN_SANITIZE "" CACHE STRING "Sanitizers for host code, as -fsanitize= takes them")
option(KILN_FUZZ "Instrument host code for libFuzzer, which needs Clang" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# No fused multiply-add on either side: host and device must round alike, and as Prometheus does.
# No strict aliasing: stored words are read in place as the structures that they hold.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-march=x86-64-v2;-ffp-contract=off;-fno-strict-aliasing;-Wall;-Wextra;-Werror;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr;-lineinfo;--Werror=all-warnings>")

if(KILN_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${KILN_SANITIZE};-fno-sanitize-recover=all;-O1;-g1;-Wno-error>")
  # A comma would end the option.
  string(REPLACE "," ";-fsanitize=" sanitizers "-fsanitize=${KILN_SANITIZE}")
  add_link_options("$<HOST_LINK:${sanitizers}>")
endif()
if(KILN_SANITIZE MATCHES address)
  # Or Abseil's hash tables would get another layout than its prebuilt library expects.
  add_compile_definitions(NDEBUG_SANITIZER)
  # With these three, GCC cannot compile Abseil's hash tables. AddressSanitizer still catches a null pointer's use.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute>")
endif()

if(KILN_FUZZ)
  set(fuzz_options
    -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=function,vptr -fno-sanitize-recover=all -O1 -g1 -Wno-error
    -D_GLIBCXX_ASSERTIONS      # An index past the end of a view often stays inside an allocation.
    -DNDEBUG_SANITIZER         # As above.
    -DHWY_COMPILE_ONLY_STATIC  # One instance of the SIMD kernels is slow enough to compile.
    -fclang-abi-compat=17)     # Later versions mangle some templates unlike GCC, which built the libraries.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${fuzz_options}>")
  add_link_options("$<HOST_LINK:-fsanitize=address;-fsanitize=undefined>")
endif()

# Most of the time of a file, in the compiler and in clang-tidy, goes to the libraries' templates, so a target's files are
# compiled a dozen at a time. File-local names must therefore differ within a target.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several files as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

kiln_library(base
  SOURCES env.cc error.cc escapes.cc interrupt.cc limits.cc log.cc process.cc thread_pool.cc time.cc
  USES absl::strings absl::time fmt::fmt spdlog::spdlog Threads::Threads)
kiln_library(base_testing SOURCES test_peers.cc USES kiln_base GTest::gtest)
kiln_library(faulty_env_testing SOURCES faulty_env.cc USES kiln_base)

kiln_test(base OPTIMIZED SOURCES bytes_test.cc env_test.cc thread_pool_test.cc time_test.cc USES kiln_base)
kiln_test(faulty_env SOURCES faulty_env_test.cc USES kiln_faulty_env_testing)
kiln_test(process SOURCES process_test.cc USES kiln_base)

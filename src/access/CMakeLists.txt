kiln_library(access
  SOURCES fair_queue.cc keyring.cc narrowing.cc quotas.cc scoped_metadata.cc token.cc token_file.cc watched_file.cc
  USES kiln_net kiln_promql OpenSSL::Crypto)

kiln_test(access SOURCES access_test.cc USES kiln_access)

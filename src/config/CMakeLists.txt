kiln_library(config
  SOURCES config.cc config_text.cc files.cc http_options.cc relabel.cc yaml.cc
  USES kiln_ingest kiln_model kiln_net OpenSSL::Crypto yaml-cpp::yaml-cpp)

kiln_test(config SOURCES config_test.cc USES kiln_config)

kiln_library(config SOURCES files.cc USES kiln_model kiln_net)

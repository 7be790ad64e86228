kiln_library(cluster_testing SOURCES memory_log.cc USES kiln_base)

kiln_library(cluster_log
  SOURCES cutting.cc record.cc router.cc screening.cc
  USES kiln_cluster_model kiln_storage kiln_stream)

kiln_library(cluster_testing SOURCES memory_log.cc USES kiln_base)

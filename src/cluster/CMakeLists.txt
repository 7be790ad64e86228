kiln_library(cluster_model SOURCES partitioning.cc USES kiln_model)
add_subdirectory(log)
add_subdirectory(query)
add_subdirectory(replica)

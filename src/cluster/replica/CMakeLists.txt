kiln_library(cluster_replica
  SOURCES cache_folders.cc copy.cc follower.cc keeper.cc keeper_sharing.cc marker.cc partition.cc partition_status.cc
          replicas.cc shared_manifest.cc shared_store.cc shelf.cc status_sum.cc transfer.cc
  USES kiln_cluster_log kiln_cluster_model kiln_storage)

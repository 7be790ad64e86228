kiln_library(cluster_replica
  SOURCES cache_folders.cc copy.cc follower.cc keeper.cc keeper_sharing.cc marker.cc partition.cc partition_status.cc
          replicas.cc shared_manifest.cc shared_store.cc shelf.cc transfer.cc
  USES kiln_cluster_log kiln_cluster_model kiln_storage)

kiln_library(cluster_replica_testing
  SOURCES test_owner.cc
  USES kiln_cluster_replica kiln_cluster_testing kiln_storage_model_testing)
kiln_test(cluster_replica
  SOURCES hand_over_test.cc replicas_test.cc simulation_test.cc
  USES kiln_cluster_replica_testing kiln_objects_testing)

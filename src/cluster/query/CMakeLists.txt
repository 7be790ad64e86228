kiln_library(cluster_query
  SOURCES cluster_snapshot.cc cover.cc federation.cc live_bins.cc local_shard.cc peers.cc remote_shard.cc sessions.cc
          shard_union.cc wire.cc
  USES kiln_cluster_model kiln_net kiln_promql kiln_storage)

kiln_test(cluster_query
  SOURCES answers_test.cc faults_test.cc test_cluster.cc
  USES kiln_cluster_testing kiln_cluster_query kiln_net_testing kiln_promql_testing)

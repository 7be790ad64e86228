kiln_library(cluster
  SOURCES charter.cc cluster_status.cc enrolment.cc lookout.cc node.cc node_folder.cc node_metrics.cc
          recovery.cc reports.cc steward.cc
  USES kiln_cluster_log kiln_cluster_query kiln_cluster_replica kiln_net kiln_promql OpenSSL::Crypto
       prometheus-cpp::core)

kiln_test(cluster SOURCES format_test.cc USES kiln_cluster kiln_cluster_replica_testing)

kiln_library(http_client SOURCES http_client.cc USES kiln_net)

kiln_library(server
  SOURCES admin_handlers.cc api.cc compression.cc errors.cc export_handler.cc http_connection.cc http_server.cc
          metrics.cc monitor_handlers.cc parameters.cc query_handlers.cc routes.cc series_handlers.cc shedder.cc
          socket.cc status_handlers.cc tuning_status.cc version.cc write_gate.cc write_handlers.cc
          compare_handler.cc doctor_handler.cc examination.cc
          browser_checks.cc call.cc cluster_handlers.cc guard.cc light_query.cc limits_handler.cc tls.cc
  USES kiln_access OpenSSL::SSL
       kiln_doctor kiln_columnar kiln_ingest kiln_promql kiln_promql_printer kiln_storage Boost::headers prometheus-cpp::core ZLIB::ZLIB)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")

target_sources(kiln_server PRIVATE check_handler.cc fleet_handler.cc page_handlers.cc page_archive.cc)
add_dependencies(kiln_server web_page)
set_source_files_properties(page_archive.cc PROPERTIES
  COMPILE_DEFINITIONS KILN_PAGE_ARCHIVE="${KILN_PAGE_ARCHIVE}" OBJECT_DEPENDS ${KILN_PAGE_ARCHIVE})

kiln_test(server
  SOURCES admin_handlers_test.cc api_test.cc export_test.cc http_server_test.cc overload_test.cc parameters_test.cc
          tuning_status_test.cc write_handlers_test.cc
          guard_test.cc limits_test.cc narrowing_test.cc tls_test.cc
  USES kiln_codec_testing kiln_columnar_testing kiln_compute_testing kiln_http_client kiln_ingest_testing kiln_server
       kiln_faulty_env_testing kiln_net_testing kiln_promql_testing kiln_sim)

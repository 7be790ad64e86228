kiln_library(cli LONG_DOUBLE GLUE
  SOURCES answer.cc answer_format.cc arguments.cc bench.cc command_line.cc common_flags.cc config_file.cc
          configuration.cc data_source.cc demo.cc event_files.cc export.cc import.cc import_prometheus.cc
          limit_flags.cc live_rules.cc monitoring.cc output_file.cc progress_bar.cc tally.cc query.cc restore.cc scratch_space.cc
          serve.cc service.cc signal_watcher.cc stop_signals.cc streams.cc terminal.cc verify.cc
          agent.cc agent_flags.cc agent_outlet.cc
          own_card.cc plan_tree.cc agent_chores.cc card_flags.cc energy_meter.cc foreground.cc power.cc
          power_history.cc power_report.cc probe.cc probe_results.cc record.cc result_store.cc report_tables.cc
          compare.cc doctor.cc doctor_flags.cc doctor_screen.cc doctor_series.cc periodic_writer.cc
          access_flags.cc client_flags.cc token.cc gpu_flags.cc cluster_flags.cc resume.cc
  USES kiln_bench kiln_http_client kiln_migrate kiln_objects kiln_rules kiln_server kiln_sim kiln_stream CLI11::CLI11
       yaml-cpp::yaml-cpp kiln_power kiln_probe kiln_pusher kiln_cluster)
# CLI11 is large and runs once.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(kiln main.cc)
target_link_libraries(kiln PRIVATE kiln_cli)

kiln_test(cli SOURCES answer_format_test.cc arguments_test.cc command_line_test.cc doctor_screen_test.cc own_card_test.cc
                       probe_results_test.cc access_flags_test.cc gpu_flags_test.cc
  USES kiln_base_testing kiln_cli kiln_nvml_testing)

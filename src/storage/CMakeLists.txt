kiln_library(storage
  SOURCES archive.cc archive_days.cc archive_removal.cc arena.cc backup.cc block.cc block_index.cc block_set.cc
          block_writer.cc bulk_sink.cc erasure.cc fields.cc folder.cc frame.cc head.cc indexed_batch.cc journal.cc
          label_filter.cc log.cc log_record.cc maintainer.cc manifest.cc overlay.cc packed_run.cc page_store.cc
          ram_shares.cc replay.cc revision.cc rewrite.cc run_table.cc sample_merge.cc selected_series.cc snapshot.cc store.cc
          tiering.cc verify.cc version.cc cold/cache.cc cold/day_list.cc cold/day_rewrite.cc cold/file.cc
          cold/leaving_blocks.cc cold/location.cc cold/metric_rewrite.cc cold/reader.cc cold/runs.cc cold/scan.cc
          cold/selection.cc cold/spiller.cc live/checkpoint.cc live/live_windows.cc live/positions.cc live/record.cc
          live/rule.cc live/window.cc own_series.cc own_sink.cc scan_bytes.cc shards.cc tuned_query.cc
          active_series.cc admission.cc database.cc label_limits.cc refusals.cc archive_adoption.cc commons.cc
          replica_store.cc
  USES kiln_columnar kiln_compute kiln_index kiln_objects zstd::libzstd_shared)

kiln_library(storage_model_testing
  SOURCES test_files.cc test_ledger.cc test_store.cc test_workload.cc
  USES kiln_columnar_testing kiln_compute_testing kiln_storage kiln_faulty_env_testing GTest::gmock)

kiln_test(storage OPTIMIZED
  SOURCES concurrency_test.cc durability_test.cc store_test.cc write_path_test.cc
  USES kiln_base_testing kiln_codec_testing kiln_storage_model_testing)
kiln_test(storage_cold OPTIMIZED
  SOURCES cold_test.cc damage_test.cc format_test.cc life_cycle_test.cc own_series_test.cc
  USES kiln_objects_testing kiln_storage_model_testing)
kiln_test(storage_fault OPTIMIZED SOURCES model_test.cc test_simulation.cc USES kiln_storage_model_testing)
kiln_test(storage_live OPTIMIZED SOURCES live/live_windows_test.cc USES kiln_storage_model_testing)

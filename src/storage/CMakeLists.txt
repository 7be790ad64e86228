kiln_library(storage
  SOURCES archive.cc archive_days.cc archive_removal.cc arena.cc backup.cc block.cc block_index.cc block_set.cc
          block_writer.cc bulk_sink.cc erasure.cc fields.cc folder.cc frame.cc head.cc indexed_batch.cc journal.cc
          log.cc log_record.cc maintainer.cc manifest.cc overlay.cc packed_run.cc page_store.cc replay.cc revision.cc
          rewrite.cc run_table.cc sample_merge.cc selected_series.cc snapshot.cc store.cc tiering.cc verify.cc
          version.cc cold/cache.cc cold/day_list.cc cold/day_rewrite.cc cold/file.cc cold/leaving_blocks.cc
          cold/location.cc cold/metric_rewrite.cc cold/reader.cc cold/runs.cc cold/scan.cc cold/selection.cc
          cold/spiller.cc
  USES kiln_columnar kiln_compute kiln_index kiln_objects zstd::libzstd_shared)

kiln_library(storage_testing SOURCES faulty_env.cc USES kiln_base)
kiln_test(faulty_env SOURCES faulty_env_test.cc USES kiln_storage_testing)
kiln_test(storage
  SOURCES durability_test.cc store_test.cc test_store.cc
  USES kiln_storage kiln_codec_testing kiln_compute_testing kiln_storage_testing)

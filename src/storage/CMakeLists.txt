kiln_library(storage
  SOURCES archive.cc arena.cc block.cc block_index.cc block_writer.cc bulk_sink.cc folder.cc frame.cc head.cc
          indexed_batch.cc journal.cc log.cc log_record.cc maintainer.cc manifest.cc overlay.cc page_store.cc rewrite.cc
          run_table.cc sample_merge.cc snapshot.cc store.cc tiering.cc version.cc
  USES kiln_compute kiln_index zstd::libzstd_shared)

kiln_library(storage_testing SOURCES faulty_env.cc USES kiln_base)
kiln_test(faulty_env SOURCES faulty_env_test.cc USES kiln_storage_testing)
kiln_test(storage
  SOURCES durability_test.cc store_test.cc test_store.cc
  USES kiln_storage kiln_codec_testing kiln_compute_testing kiln_storage_testing)

# For `kiln serve --rules alerts.yml`. alerts_test.yml shows when each fires.
groups:
  - name: kiln
    rules:
      - alert: KilnBackpressure
        expr: rate(kiln_writes_refused_total{cause="unavailable"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Kiln is turning writes away, and senders have to repeat them.
          action: /api/v1/status/tuning names the bottleneck.
      - alert: KilnDropsEvents
        expr: >-
          sum without (protocol) (increase(kiln_ingest_rejected_events_total[10m])) > 0
          or sum without (cause) (increase(kiln_writes_refused_total{cause!="unavailable"}[10m])) > 0
          or increase(kiln_ingest_shed_samples_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Events were invalid, past a limit or shed, and are not stored.
          action: The answers to their sender give the cause.
      - alert: KilnConsumerLag
        expr: >-
          sum without (partition) (kiln_stream_lag_messages) > 10000
          and sum without (partition) (deriv(kiln_stream_lag_messages[10m])) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Kiln is behind on {{ $labels.topic }}, and is not catching up."
          action: Look at kiln_stream_paused and the log, before the broker's retention passes it.
      - alert: KilnGpuFallback
        expr: increase(kiln_gpu_fallbacks_total[10m]) > 0 or kiln_gpu_lost == 1
        labels: {severity: warning}
        annotations:
          summary: Queries are moving to the CPU. Answers stay right, and are slower.
          action: If kiln_gpu_lost is 1, restart Kiln. Otherwise lower --hot-bytes, or free the card.
      - alert: KilnDiskFillsUp
        expr: >-
          kiln_disk_available_bytes / kiln_disk_size_bytes < 0.05
          or (kiln_disk_available_bytes / kiln_disk_size_bytes < 0.4 and predict_linear(kiln_disk_available_bytes[6h], 86400) < 0)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The disk of Kiln's data folder is nearly full, or will be within a day.
          action: Free space, or set --retention or --cold. On a full disk, writes are refused.
      - alert: KilnBackgroundWorkFails
        expr: increase(kiln_maintenance_failures_total[5m]) > 0 or increase(kiln_cold_failures_total[5m]) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Seals, merges or moves to the cold tier keep failing.
          action: The log gives the cause.

  - name: doctor
    rules:
      - alert: GpuInTrouble
        expr: count by (kind, Hostname, tenant, workload) (kiln_doctor_finding{severity="critical"})
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} on {{ $value }} of the GPUs of {{ $labels.Hostname }}."
          action: Kiln's page and `kiln doctor` have the evidence, and what to do.

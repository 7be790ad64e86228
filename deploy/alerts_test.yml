# promtool test rules deploy/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy server, which works off a backlog
    input_series:
      - {series: 'kiln_writes_refused_total{cause="unavailable"}', values: 0x20 5x20}
      - {series: 'kiln_writes_refused_total{cause="invalid"}', values: 3x40}
      - {series: 'kiln_ingest_rejected_events_total{protocol="events"}', values: 7x40}
      - {series: 'kiln_stream_lag_messages{topic="gpus",partition="0"}', values: 900000-10000x40}
      - {series: kiln_gpu_lost, values: 0x40}
      - {series: kiln_disk_available_bytes, values: 9e11-1e9x40}
      - {series: kiln_disk_size_bytes, values: 1e12x40}
      - {series: 'kiln_doctor_finding{kind="idle",severity="warning",Hostname="n1",gpu="0"}', values: 1x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: each kind of trouble
    input_series:
      - {series: 'kiln_writes_refused_total{cause="unavailable"}', values: 0+50x30}
      - {series: 'kiln_ingest_rejected_events_total{protocol="events"}', values: 0x25 1x5}
      - {series: 'kiln_stream_lag_messages{topic="gpus",partition="0"}', values: 6000+100x30}
      - {series: 'kiln_stream_lag_messages{topic="gpus",partition="1"}', values: 6000x30}
      - {series: kiln_gpu_lost, values: 0x25 1x5}
      - {series: kiln_disk_available_bytes, values: 3e11-1e9x30}
      - {series: kiln_disk_size_bytes, values: 1e12x30}
      - {series: kiln_cold_failures_total, values: 0+1x30}
      - {series: 'kiln_doctor_finding{kind="hung",severity="critical",Hostname="n1",gpu="0"}', values: 1x30}
      - {series: 'kiln_doctor_finding{kind="hung",severity="critical",Hostname="n1",gpu="1"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="KilnBackpressure"}', value: 1}
          - {labels: '{alertname="KilnDropsEvents"}', value: 1}
          - {labels: '{alertname="KilnConsumerLag"}', value: 1}
          - {labels: '{alertname="KilnGpuFallback"}', value: 1}
          - {labels: '{alertname="KilnDiskFillsUp"}', value: 1}
          - {labels: '{alertname="KilnBackgroundWorkFails"}', value: 1}
          - {labels: '{alertname="GpuInTrouble"}', value: 1}

groups:
  - name: gpu
    rules:
      - record: host:gpu_utilization:avg5m
        expr: avg by (Hostname) (avg_over_time(DCGM_FI_DEV_GPU_UTIL[5m])) / 100

      - alert: HostIdle
        expr: host:gpu_utilization:avg5m < 0.05
        for: 1h
        labels:
          severity: info
        annotations:
          summary: The GPUs of {{ $labels.Hostname }} are {{ $value | humanizePercentage }} busy.

      - alert: GpuHot
        expr: DCGM_FI_DEV_GPU_TEMP > 85
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ $labels.Hostname }} is at {{ printf "%.0f" $value }} °C.

      - alert: ExporterDown
        expr: up{job="dcgm"} == 0
        for: 1m
        labels:
          severity: page
        annotations:
          summary: dcgm-exporter on {{ $labels.instance | stripPort }} does not answer.

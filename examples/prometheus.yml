# kiln serve --config.file examples/prometheus.yml
global:
  scrape_interval: 1s
  evaluation_interval: 15s
  external_labels:
    cluster: lab

scrape_configs:
  - job_name: dcgm
    static_configs:
      - targets: [127.0.0.1:9400]

rule_files:
  - gpu_rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [127.0.0.1:9093]

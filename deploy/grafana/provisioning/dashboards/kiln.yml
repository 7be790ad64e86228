apiVersion: 1
providers:
  - name: Kiln
    folder: Kiln
    type: file
    options:
      path: /etc/grafana/dashboards

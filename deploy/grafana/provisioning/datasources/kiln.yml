apiVersion: 1
datasources:
  - name: Kiln
    uid: kiln
    type: prometheus
    access: proxy
    url: $KILN_URL
    jsonData:
      httpMethod: POST
      prometheusType: Prometheus
      prometheusVersion: 3.0.0
      # How often the fleet is sampled. Grafana sizes $__rate_interval by it.
      timeInterval: 1s
      httpHeaderName1: Authorization
    secureJsonData:
      httpHeaderValue1: Bearer $KILN_TOKEN

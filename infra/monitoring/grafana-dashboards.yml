apiVersion: 1
providers:
  - { name: Kithface, type: file, options: { path: /etc/grafana/dashboards } }

# Add this file for Prometheus and Grafana. It does not start without its two secrets.
services:
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    configs: [{ source: token, target: /etc/prometheus/token }]
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Choose a password for Grafana}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./monitoring/grafana-source.yml:/etc/grafana/provisioning/datasources/kithface.yml:ro
      - ./monitoring/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/kithface.yml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/kithface.json:ro
      - grafana:/var/lib/grafana

configs:
  token:
    content: ${METRICS_TOKEN:?Make one with kithface token add Prometheus --role auditor}

volumes:
  metrics:
  grafana:

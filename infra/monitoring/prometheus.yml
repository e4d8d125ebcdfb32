# The file `token`, beside this one, holds a token with the role auditor.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: kithface
    metrics_path: /v1/metrics
    authorization:
      credentials_file: token
    static_configs:
      - targets: ["kithface:8470"]

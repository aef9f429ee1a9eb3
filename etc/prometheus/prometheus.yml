# Merge this into your Prometheus's configuration. File names are relative to this file.
# `placement-manage token create --role monitor > placement-token` makes the token.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: placement
    scrape_interval: 30s
    scrape_timeout: 25s
    authorization: {credentials_file: placement-token}
    static_configs:
      - targets: ["127.0.0.1:8778"]  # every server, and not a load balancer before them

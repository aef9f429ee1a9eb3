# promtool test rules etc/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: A host that stays down fires one alert, however many servers say so
    interval: 1m
    input_series:
      - {series: 'placement_hosts{instance="a", pool="pinned", state="down"}', values: 0 0 1x5 0x3}
      - {series: 'placement_hosts{instance="b", pool="pinned", state="down"}', values: 0 0 1x5 0x3}
      - {series: 'placement_hosts{instance="a", state="disabled"}', values: 3x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: PlacementHostDown}
      - eval_time: 5m
        alertname: PlacementHostDown
        exp_alerts:
          - exp_labels: {pool: pinned, severity: warning}
            exp_annotations:
              summary: "Hosts that are down in pool pinned: 1."
              description: "`placement host list --state down` names them. Disable one to silence this."
      - {eval_time: 9m, alertname: PlacementHostDown}
  - name: The other alerts fire, and a limit or a capacity of 0 divides nothing
    interval: 1m
    input_series:
      - {series: 'up{job="placement", instance="a"}', values: 0x70}
      - {series: 'placement_database_up{instance="b"}', values: 0x70}
      - {series: 'placement_requests_total{status="200"}', values: 0+9x70}
      - {series: 'placement_requests_total{status="503"}', values: 0+1x70}
      - {series: 'placement_devices{resource_class="PGPU", state="missing"}', values: 1x70}
      - {series: 'placement_hosts_waiting{pool="pinned"}', values: 1x70}
      - {series: 'placement_capacity{resource_class="PCPU"}', values: 100x70}
      - {series: 'placement_free{resource_class="PCPU"}', values: 5x70}
      - {series: 'placement_capacity{resource_class="PGPU"}', values: 0x70}
      - {series: 'placement_free{resource_class="PGPU"}', values: 0x70}
      - {series: 'placement_quota_limit{project="a", resource_class="PCPU"}', values: 10x70}
      - {series: 'placement_quota_used{project="a", resource_class="PCPU"}', values: 10x70}
      - {series: 'placement_quota_limit{project="b", resource_class="PCPU"}', values: 0x70}
      - {series: 'placement_quota_used{project="b", resource_class="PCPU"}', values: 1x70}
      - {series: 'placement_reservations_at_risk{state="pending"}', values: 2x70}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="PlacementServerDown"}', value: 1}
          - {labels: '{alertname="PlacementDatabaseDown"}', value: 1}
          - {labels: '{alertname="PlacementRequestsFail"}', value: 1}
          - {labels: '{alertname="PlacementDeviceMissing"}', value: 1}
          - {labels: '{alertname="PlacementHostWaiting"}', value: 1}
          - {labels: '{alertname="PlacementPoolNearlyFull"}', value: 1}
          - {labels: '{alertname="PlacementQuotaNearlyUsed"}', value: 1}
          - {labels: '{alertname="PlacementReservationAtRisk"}', value: 1}

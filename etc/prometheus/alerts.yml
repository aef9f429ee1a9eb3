# Every server gives the same figures for the fleet, so those rules take the maximum.
groups:
  - name: placement-service
    rules:
      - alert: PlacementServerDown
        expr: up{job="placement"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: The server or its database is down, or the token is no longer valid.
      - alert: PlacementDatabaseDown
        expr: placement_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database."
          description: The server's log has the cause.
      - alert: PlacementRequestsFail
        expr: >-
          sum(rate(placement_requests_total{status=~"5.."}[5m]))
          / sum(rate(placement_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests fail."
          description: The servers' logs have the causes.
  - name: placement-fleet
    rules:
      - alert: PlacementHostDown
        expr: max by (pool) (placement_hosts{state="down"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'Hosts that are down in pool {{ or $labels.pool "(none)" }}: {{ $value }}.'
          description: "`placement host list --state down` names them. Disable one to silence this."
      - alert: PlacementDeviceMissing
        expr: max by (pool, resource_class) (placement_devices{state="missing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Devices with {{ $labels.resource_class }} that are missing in pool {{ or $labels.pool "(none)" }}: {{ $value }}.'
          description: The fleet page, /ui, marks their hosts. Delete or disable one that is gone for good.
      - alert: PlacementHostWaiting
        expr: max by (pool) (placement_hosts_waiting) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: 'Hosts that cannot apply a change in pool {{ or $labels.pool "(none)" }}: {{ $value }}.'
          description: "`placement pool show` says what each waits for."
      - alert: PlacementPoolNearlyFull
        expr: max by (pool, resource_class) (1 - placement_free / (placement_capacity > 0)) > 0.9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the {{ $labels.resource_class }} in pool {{ or $labels.pool "(none)" }} is not free.'
          description: "`placement usage` shows what is still available."
      - alert: PlacementQuotaNearlyUsed
        expr: max by (project, resource_class) (placement_quota_used / (placement_quota_limit > 0)) > 0.9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Project {{ $labels.project }} uses {{ $value | humanizePercentage }} of its quota of {{ $labels.resource_class }}."
          description: "`placement quota show` gives the figures."
      - alert: PlacementReservationAtRisk
        expr: sum(max by (state) (placement_reservations_at_risk)) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Reservations that cannot be claimed in full: {{ $value }}."
          description: "`placement reservation list` says which, and why."

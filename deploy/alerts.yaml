# Prometheus alert rules. Point each runbook_url at where you keep docs/runbook.md.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: >-
          up == 0 and on (job, instance) max_over_time(weir_build_info[1d])
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          runbook_url: docs/runbook.md#weirdown
      - alert: WeirBreakerOpen
        expr: >-
          max by (dependency) (weir_guard_breaker_state{state="closed"} == bool 0) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The breaker of {{ $labels.dependency }} is not closed"
          runbook_url: docs/runbook.md#weirbreakeropen
      - alert: WeirDependencyFailing
        expr: >-
          sum by (dependency) (rate(weir_guard_attempts_total{outcome=~"timeout|connect_failed|dependency_failed"}[5m]))
          / sum by (dependency) (rate(weir_guard_attempts_total[5m])) > 0.05
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Over 5% of calls to {{ $labels.dependency }} fail"
          runbook_url: docs/runbook.md#weirdependencyfailing
      - alert: WeirDependencySaturated
        expr: >-
          sum by (dependency) (rate(weir_guard_attempts_total{outcome="dependency_busy",class="online"}[5m]))
          / sum by (dependency) (rate(weir_guard_attempts_total{class="online"}[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Over 5% of online calls to {{ $labels.dependency }} find no slot"
          runbook_url: docs/runbook.md#weirdependencysaturated
      - alert: WeirRouteFailing
        expr: >-
          sum by (route) (rate(weir_gateway_requests_total{outcome=~"overloaded|budget_exhausted|dependency_.*|timeout|connect_failed"}[5m]))
          / sum by (route) (rate(weir_gateway_requests_total[5m])) > 0.02
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Over 2% of {{ $labels.route }} fails"
          runbook_url: docs/runbook.md#weirroutefailing
      - alert: WeirClicksWaiting
        expr: >-
          increase(weir_links_click_flush_failures_total[2m]) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its database"
          runbook_url: docs/runbook.md#weirclickswaiting
      - alert: WeirClicksLost
        expr: >-
          increase(weir_links_clicks_lost_total[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has lost clicks"
          runbook_url: docs/runbook.md#weirclickslost
      - alert: WeirPushLagging
        expr: >-
          histogram_quantile(0.99, sum by (le, instance) (rate(weir_push_message_lag_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Push messages on {{ $labels.instance }} take over a second"
          runbook_url: docs/runbook.md#weirpushlagging
      - alert: WeirOutboxBehind
        expr: >-
          max by (source, lane) (weir_outbox_oldest_age_seconds) > 900
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Deliveries to {{ $labels.source }} wait over 15 minutes"
          runbook_url: docs/runbook.md#weiroutboxbehind
      - alert: WeirDeliveriesParked
        expr: >-
          max by (source) (weir_outbox_parked) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.source }} has refused deliveries"
          runbook_url: docs/runbook.md#weirdeliveriesparked
      - alert: WeirConnectionsRefused
        expr: >-
          rate(weir_listener_refused_total[5m]) + rate(weir_listener_accept_errors_total[5m]) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "The {{ $labels.listener }} listener of {{ $labels.instance }} refuses connections"
          runbook_url: docs/runbook.md#weirconnectionsrefused
      - alert: WeirTLSFailing
        expr: >-
          rate(weir_listener_tls_failures_total[5m]) > 10
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "TLS handshakes fail on the {{ $labels.listener }} listener"
          runbook_url: docs/runbook.md#weirtlsfailing
      - alert: WeirConfigRefused
        expr: >-
          weir_config_refused == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has refused its config file"
          runbook_url: docs/runbook.md#weirconfigrefused

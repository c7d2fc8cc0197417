# Prometheus alert rules over the workers' metrics. Set the two figures for spend to what is much for you.
groups:
  - name: towpath
    rules:
      - alert: TowpathRunsStalled
        expr: max by (task_queue, reason) (towpath_stalled_runs) > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} runs on {{ $labels.task_queue }} are stalled ({{ $labels.reason }})"
          description: "`towpath list --status running` names them, and docs/operating.md has each reason."
      - alert: TowpathNoWorker
        # Workers report the stalls, so with none up the rule above is silent.
        expr: absent(towpath_stalled_runs)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No Towpath worker reports, so every run is stalled
      - alert: TowpathSpendIsHigh
        expr: sum(increase(towpath_cost_microdollars_total[1h])) / 1e6 > 100
        labels: {severity: page}
        annotations:
          summary: '${{ $value | printf "%.0f" }} went to models in the last hour'
          description: "`towpath usage --since 1h` says whose it was."
      - alert: TowpathDailySpendIsHigh
        expr: sum(increase(towpath_cost_microdollars_total[1d])) / 1e6 > 1000
        labels: {severity: ticket}
        annotations:
          summary: '${{ $value | printf "%.0f" }} went to models in the last day'
      - alert: TowpathTenantNearsItsCap
        expr: max by (tenant) (towpath_tenant_cap_used) > 0.9
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Tenant {{ $labels.tenant }} has used {{ $value | humanizePercentage }} of its cap on spend"
      - alert: TowpathCallsHaveNoPrice
        expr: sum by (model) (increase(towpath_unpriced_calls_total[1h])) > 10
        labels: {severity: ticket}
        annotations:
          summary: "Calls to {{ $labels.model }} have no known cost, so the rules for spend miss them"

# For `promtool test rules`, beside a copy of docs/alerts.yml. /busy is throttled for 20 minutes and then relieved.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tamer_cpu_periods_total{cgroup="/busy"}', values: 0+600x40}
      - {series: 'tamer_cpu_throttled_periods_total{cgroup="/busy"}', values: 0+540x20 10800+0x20}
      - {series: 'tamer_cpu_periods_total{cgroup="/calm"}', values: 0+600x40}
      - {series: 'tamer_cpu_throttled_periods_total{cgroup="/calm"}', values: 0+6x40}
      - {series: 'tamer_tasks_refused_total{cgroup="/busy"}', values: 0+0x12 7+0x28}
      - {series: 'tamer_oom_kills_total{cgroup="/busy"}', values: 0+0x12 1+0x28}
    alert_rule_test:
      - eval_time: 15m
        alertname: CpuThrottled
        exp_alerts:
          - exp_labels: {cgroup: /busy}
            exp_annotations: {summary: '/busy is throttled in 90% of periods: run tamer doctor'}
      - eval_time: 15m
        alertname: TasksRefused
        exp_alerts:
          - exp_labels: {cgroup: /busy}
            exp_annotations: {summary: 'The kernel is refusing threads in /busy: run tamer doctor'}
      - eval_time: 15m
        alertname: OomKilled
        exp_alerts:
          - exp_labels: {cgroup: /busy}
            exp_annotations: {summary: 'A process in /busy was killed for want of memory: run tamer doctor'}
      - {eval_time: 3m, alertname: CpuThrottled, exp_alerts: []}
      - {eval_time: 30m, alertname: CpuThrottled, exp_alerts: []}
      - {eval_time: 30m, alertname: TasksRefused, exp_alerts: []}
      - {eval_time: 30m, alertname: OomKilled, exp_alerts: []}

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
            exp_annotations: {summary: '/busy is throttled in 90% of periods: run tamer doctor --all'}
      - eval_time: 15m
        alertname: TasksRefused
        exp_alerts:
          - exp_labels: {cgroup: /busy}
            exp_annotations: {summary: 'The kernel is refusing threads in /busy: run tamer doctor --all'}
      - eval_time: 15m
        alertname: OomKilled
        exp_alerts:
          - exp_labels: {cgroup: /busy}
            exp_annotations: {summary: 'A process in /busy was killed for lack of memory: run tamer doctor --all'}
      - {eval_time: 3m, alertname: CpuThrottled, exp_alerts: []}
      - {eval_time: 30m, alertname: CpuThrottled, exp_alerts: []}
      - {eval_time: 30m, alertname: TasksRefused, exp_alerts: []}
      - {eval_time: 30m, alertname: OomKilled, exp_alerts: []}
  # /new is made after 12 minutes, and hits its limits before the next scrape. The events of /old came before the first.
  - interval: 1m
    input_series:
      - {series: tamer_host_cpus, values: 64+0x40}
      - {series: 'tamer_tasks_refused_total{cgroup="/new"}', values: _x12 126+0x28}
      - {series: 'tamer_oom_kills_total{cgroup="/new"}', values: _x12 1+0x28}
      - {series: 'tamer_tasks_refused_total{cgroup="/old"}', values: 9+0x40}
      - {series: 'tamer_oom_kills_total{cgroup="/old"}', values: 2+0x40}
    alert_rule_test:
      - eval_time: 13m
        alertname: TasksRefused
        exp_alerts:
          - exp_labels: {cgroup: /new}
            exp_annotations: {summary: 'The kernel is refusing threads in /new: run tamer doctor --all'}
      - eval_time: 13m
        alertname: OomKilled
        exp_alerts:
          - exp_labels: {cgroup: /new}
            exp_annotations: {summary: 'A process in /new was killed for lack of memory: run tamer doctor --all'}
      - {eval_time: 2m, alertname: TasksRefused, exp_alerts: []}
      - {eval_time: 2m, alertname: OomKilled, exp_alerts: []}
      - {eval_time: 20m, alertname: TasksRefused, exp_alerts: []}
      - {eval_time: 20m, alertname: OomKilled, exp_alerts: []}

# Prometheus alert rules for the metrics of `tamer doctor --prometheus`.
groups:
  - name: tamer
    rules:
      - alert: CpuThrottled
        expr: rate(tamer_cpu_throttled_periods_total[5m]) / rate(tamer_cpu_periods_total[5m]) > 0.25
        for: 5m
        annotations:
          summary: '{{ $labels.cgroup }} is throttled in {{ $value | humanizePercentage }} of periods: run tamer doctor'
      - alert: TasksRefused
        expr: increase(tamer_tasks_refused_total[5m]) > 0
        annotations:
          summary: 'The kernel is refusing threads in {{ $labels.cgroup }}: run tamer doctor'
      - alert: OomKilled
        expr: increase(tamer_oom_kills_total[5m]) > 0
        annotations:
          summary: 'A process in {{ $labels.cgroup }} was killed for want of memory: run tamer doctor'

# Prometheus alert rules for the metrics of `tamer doctor --all --prometheus`.
groups:
  - name: tamer
    rules:
      - alert: CpuThrottled
        expr: rate(tamer_cpu_throttled_periods_total[5m]) / rate(tamer_cpu_periods_total[5m]) > 0.25
        for: 5m
        annotations:
          summary: '{{ $labels.cgroup }} is throttled in {{ $value | humanizePercentage }} of periods: run tamer doctor --all'
      # A cgroup may be made, and hit its limit, between two scrapes. Its series then starts above 0 and shows no
      # increase, so each rule below also fires for a new series on a host that was already being scraped.
      - alert: TasksRefused
        expr: >-
          increase(tamer_tasks_refused_total[5m]) > 0 or (
          (tamer_tasks_refused_total > 0 unless on (instance, cgroup) tamer_tasks_refused_total offset 5m)
          and on (instance) tamer_host_cpus offset 5m)
        annotations:
          summary: 'The kernel is refusing threads in {{ $labels.cgroup }}: run tamer doctor --all'
      - alert: OomKilled
        expr: >-
          increase(tamer_oom_kills_total[5m]) > 0 or (
          (tamer_oom_kills_total > 0 unless on (instance, cgroup) tamer_oom_kills_total offset 5m)
          and on (instance) tamer_host_cpus offset 5m)
        annotations:
          summary: 'A process in {{ $labels.cgroup }} was killed for lack of memory: run tamer doctor --all'

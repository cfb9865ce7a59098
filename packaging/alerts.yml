groups:
  - name: auditlens
    rules:
      - alert: AuditRecordsLost
        expr: increase(auditlens_lost_records_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: The kernel is dropping audit records
          description: "Run `auditlens top` to find the rule and the process that flood the log. Where `watch` runs, `auditlens report` has them even if it is over."
      - alert: AuditStalled
        expr: time() - auditlens_incident_timestamp_seconds{trigger=~"lost|daemon|backlog"} < 900
        labels:
          severity: critical
        annotations:
          summary: "Audit lost records, its backlog filled, or auditd was down ({{ $labels.trigger }})"
          description: "Run `sudo auditlens report --incident {{ $labels.incident }}` for the cause."
      - alert: AuditIncident
        expr: time() - auditlens_incident_timestamp_seconds{trigger=~"volume|cpu|rules"} < 900
        labels:
          severity: info
        annotations:
          summary: "Audit's volume or CPU share jumped, or its rules changed ({{ $labels.trigger }})"
          description: "Run `sudo auditlens report --incident {{ $labels.incident }}` for the cause."
      - alert: AuditBacklogFull
        expr: auditlens_backlog_sleepers > 0.05 or auditlens_backlog_records > 0.8 * (auditlens_backlog_limit_records > 0)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Syscalls sleep on the audit backlog, or soon will
          description: "Check that auditd runs and that its disk keeps up, then run `auditlens top`."
      - alert: AuditCpuHigh
        expr: auditlens_cpu_ratio > 0.1 and auditlens_cpu_cores > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Audit takes over 10% of busy CPU time
          description: "Run `auditlens top` for the cause, and `auditlens rules optimize --drop-in` for a cheaper walk."
      - alert: AuditListTooLong
        expr: auditlens_exit_list_entries > auditlens_cache_capacity_entries unless auditlens_exit_list_guarded == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The exit list is longer than the L1d can hold
          description: "It overflows on every boot. Add the guard that `auditlens rules optimize --drop-in` writes."
      - alert: AuditLayoutOverflows
        expr: >-
          auditlens_cache_overflow_lines > 0 and auditlens_exit_list_entries <= auditlens_cache_capacity_entries
          unless (auditlens_exit_list_guarded == 1 and auditlens_exit_list_entries > auditlens_cache_room_entries)
        for: 1h
        labels:
          severity: info
        annotations:
          summary: This boot drew a layout that overflows a cache set
          description: "`auditlens top` says what it costs, and `auditlens rules load` cures it."
      - alert: AuditLayoutCrowded
        expr: >-
          max without (mask_line) (auditlens_cache_expected_misses) >= 4 and auditlens_cache_overflow_lines == 0
          unless (auditlens_exit_list_guarded == 1 and auditlens_exit_list_entries > auditlens_cache_room_entries)
        for: 1h
        labels:
          severity: info
        annotations:
          summary: The entries fit the cache's ways, but not beside a syscall's own lines
          description: "`auditlens top` says what it costs, and `auditlens rules load` cures it."
      - alert: AuditLogFloods
        expr: avg_over_time(auditlens_log_bytes_per_second[1h]) * 86400 > 1e9
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The audit log grows by over 1 GB a day
          description: "`auditlens log --since 1h` names the cause, and the line that would stop it."
      - alert: AuditlensBlind
        expr: auditlens_up == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: auditlens cannot read this host
          description: "Run `auditlens doctor`."

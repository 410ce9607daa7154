groups:
  - name: ringfence
    rules:
      - alert: RingfencePartitionsLost
        # The second half is for a member that lost them before its first scrape.
        expr: |
          increase(ringfence_partitions_lost_total[15m]) > 0
          or (ringfence_partitions_lost_total > 0 unless ringfence_partitions_lost_total offset 15m)
        labels: {severity: critical}
        annotations:
          summary: A primary went and no copy was found, so some counts and locks started from zero.
      - alert: RingfenceRefusingKeys
        expr: increase(ringfence_keys_refused_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A store is full of keys that it may not forget. Raise max_keys or add members.
      - alert: RingfenceFallingBack
        expr: rate(ringfence_fallbacks_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No member answers for some keys, so each member decides for them by itself.
      - alert: RingfenceWithoutBackups
        # A member that has been alone for a day is taken to be meant so.
        expr: |
          (ringfence_partitions_unbacked > 0 or ringfence_partitions_unsettled > 0)
          and max_over_time(ringfence_members[1d]) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some counts have no backup, and a crash would lose them.
      - alert: RingfenceMembersMissing
        expr: ringfence_members_silent > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Members went without leaving. They have died, or the network is split.
      - alert: RingfenceBackupLagging
        expr: ringfence_backup_lag_seconds > 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A backup is over a second behind, and a crash would lose that much.
      - alert: RingfenceDiskLagging
        expr: ringfence_disk_lag_seconds > 5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The state directory is over 5 seconds behind. Its disk is slow, full or failing.
      - alert: RingfenceEvicting
        expr: increase(ringfence_evictions_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Keys are forgotten while they still count. Raise max_keys or add members.
      - alert: RingfenceDroppingLogs
        expr: increase(ringfence_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The log's handler is too slow, so lines are missing from it.
      - alert: RingfenceConfigStale
        expr: ringfence_config_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config file was refused. The status page and the log say why.

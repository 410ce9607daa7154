# promtool test rules alerts_test.yaml
# Each series has one value a minute.
rule_files: [alerts.yaml]
tests:
  - name: a loss is told for 15 minutes
    interval: 1m
    input_series:
      - {series: 'ringfence_partitions_lost_total{instance="a"}', values: 0x19 700x40}
      - {series: 'ringfence_partitions_lost_total{instance="b"}', values: 0x60}
    alert_rule_test:
      - {alertname: RingfencePartitionsLost, eval_time: 19m}
      - alertname: RingfencePartitionsLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: A primary went and no copy was found, so some counts and locks started from zero.
      - {alertname: RingfencePartitionsLost, eval_time: 36m}

  - name: a loss before the first scrape is told too
    interval: 1m
    input_series:
      - {series: 'ringfence_partitions_lost_total{instance="a"}', values: _x20 700x40}
    alert_rule_test:
      - alertname: RingfencePartitionsLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: A primary went and no copy was found, so some counts and locks started from zero.
      - {alertname: RingfencePartitionsLost, eval_time: 36m}

  - name: one refused key is enough
    interval: 1m
    input_series:
      - {series: 'ringfence_keys_refused_total{instance="a"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: RingfenceRefusingKeys, eval_time: 4m}
      - alertname: RingfenceRefusingKeys
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: A store is full of keys that it may not forget. Raise max_keys or add members.
      - {alertname: RingfenceRefusingKeys, eval_time: 16m}

  - name: fallbacks must last, as a crash causes a few
    interval: 1m
    input_series:
      - {series: 'ringfence_fallbacks_total{instance="a"}', values: 0+60x20}
      - {series: 'ringfence_fallbacks_total{instance="b"}', values: 0 500x20}
    alert_rule_test:
      - {alertname: RingfenceFallingBack, eval_time: 10m}
      - alertname: RingfenceFallingBack
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: No member answers for some keys, so each member decides for them by itself.

  - name: a survivor lacks backups long after it has forgotten the dead, and a single member needs none
    interval: 1m
    input_series:
      - {series: 'ringfence_partitions_unbacked{instance="a"}', values: 0x4 4096x120 0x10}
      - {series: 'ringfence_members{instance="a"}', values: 3x4 1x120 2x10}
      - {series: 'ringfence_partitions_unbacked{instance="single"}', values: 4096x140}
      - {series: 'ringfence_members{instance="single"}', values: 1x140}
    alert_rule_test:
      - {alertname: RingfenceWithoutBackups, eval_time: 9m}
      - alertname: RingfenceWithoutBackups
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: Some counts have no backup, and a crash would lose them.
      - {alertname: RingfenceWithoutBackups, eval_time: 127m}

  - name: a backup that is being filled gets five minutes
    interval: 1m
    input_series:
      - {series: 'ringfence_partitions_unsettled{instance="a"}', values: 0 9x20}
      - {series: 'ringfence_members{instance="a"}', values: 3x21}
      - {series: 'ringfence_partitions_unsettled{instance="b"}', values: 0 900x3 0x17}
      - {series: 'ringfence_members{instance="b"}', values: 3x21}
    alert_rule_test:
      - {alertname: RingfenceWithoutBackups, eval_time: 5m}
      - alertname: RingfenceWithoutBackups
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: Some counts have no backup, and a crash would lose them.

  - name: a member that is soon back is not missing
    interval: 1m
    input_series:
      - {series: 'ringfence_members_silent{instance="a"}', values: 0 1x14 0x5}
      - {series: 'ringfence_members_silent{instance="b"}', values: 0 1 1 0x18}
    alert_rule_test:
      - {alertname: RingfenceMembersMissing, eval_time: 2m}
      - alertname: RingfenceMembersMissing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Members went without leaving. They have died, or the network is split.
      - {alertname: RingfenceMembersMissing, eval_time: 16m}

  - name: a backup's lag must last
    interval: 1m
    input_series:
      - {series: 'ringfence_backup_lag_seconds{instance="a"}', values: 0.05 1.5x4 0.05x5}
      - {series: 'ringfence_backup_lag_seconds{instance="b"}', values: 0.05 9 0.9x9}
    alert_rule_test:
      - {alertname: RingfenceBackupLagging, eval_time: 2m}
      - alertname: RingfenceBackupLagging
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A backup is over a second behind, and a crash would lose that much.
      - {alertname: RingfenceBackupLagging, eval_time: 6m}

  - name: a disk's lag must last
    interval: 1m
    input_series:
      - {series: 'ringfence_disk_lag_seconds{instance="a"}', values: 0.5 6+60x4 0.5x5}
      - {series: 'ringfence_disk_lag_seconds{instance="b"}', values: 0.5 30 4x9}
    alert_rule_test:
      - {alertname: RingfenceDiskLagging, eval_time: 2m}
      - alertname: RingfenceDiskLagging
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The state directory is over 5 seconds behind. Its disk is slow, full or failing.
      - {alertname: RingfenceDiskLagging, eval_time: 6m}

  - name: one eviction is enough, and a restart is none
    interval: 1m
    input_series:
      - {series: 'ringfence_evictions_total{instance="a"}', values: 0x4 1x20}
      - {series: 'ringfence_evictions_total{instance="b"}', values: 80x2 0x20}
    alert_rule_test:
      - {alertname: RingfenceEvicting, eval_time: 4m}
      - alertname: RingfenceEvicting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Keys are forgotten while they still count. Raise max_keys or add members.
      - {alertname: RingfenceEvicting, eval_time: 16m}

  - name: one dropped line is enough
    interval: 1m
    input_series:
      - {series: 'ringfence_log_lines_dropped_total{instance="a"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: RingfenceDroppingLogs, eval_time: 4m}
      - alertname: RingfenceDroppingLogs
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The log's handler is too slow, so lines are missing from it.
      - {alertname: RingfenceDroppingLogs, eval_time: 16m}

  - name: a config that is mended at once is not stale
    interval: 1m
    input_series:
      - {series: 'ringfence_config_stale{instance="a"}', values: 0 1x10}
      - {series: 'ringfence_config_stale{instance="b"}', values: 0 1 1 0x8}
    alert_rule_test:
      - {alertname: RingfenceConfigStale, eval_time: 5m}
      - alertname: RingfenceConfigStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The config file was refused. The status page and the log say why.

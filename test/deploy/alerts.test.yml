rule_files: [../../deploy/alerts.yml]
tests:
  - name: a healthy process, with a rebalance and one death, raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="sluice"}', values: 1x40 }
      - { series: sluice_ready, values: 1x10 0 0 1x28 }
      - { series: 'sluice_parked_partitions{dataset="orders"}', values: 0x40 }
      - { series: 'sluice_waiting_partitions{dataset="orders"}', values: 0x10 1 1 0x28 }
      - { series: 'sluice_stalled_partitions{dataset="orders"}', values: 0x10 3 3 0x28 }
      - { series: 'sluice_missing_topics{dataset="orders"}', values: 0x40 }
      - { series: 'sluice_merge_hold{dataset="orders",state="waiting"}', values: _x10 1 1 stale }
      - { series: 'sluice_merge_stalled{dataset="orders"}', values: 0x10 1 1 0x28 }
      - { series: 'sluice_merge_lag_seconds{dataset="orders"}', values: 2x40 }
      - { series: 'sluice_lag_seconds{dataset="orders",topic="t"}', values: 30x40 }
      - { series: 'sluice_dead_letters_total{dataset="orders",cause="MALFORMED_BODY"}', values: 7x20 0x19 }
      - { series: 'sluice_rollbacks_total{dataset="orders",code="FENCED"}', values: 0x10 8x29 }
      - { series: sluice_worker_restarts_total, values: 0x10 1x29 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="sluice",instance="a"}', values: 0x40 }
      - { series: 'sluice_ready{instance="b"}', values: 0x40 }
      - { series: 'sluice_parked_partitions{dataset="orders"}', values: 1x40 }
      - { series: 'sluice_waiting_partitions{dataset="orders"}', values: 1x40 }
      - { series: 'sluice_stalled_partitions{dataset="orders"}', values: 1x40 }
      - { series: 'sluice_missing_topics{dataset="orders"}', values: 1x40 }
      - { series: 'sluice_merge_hold{dataset="orders",state="parked"}', values: 1x40 }
      - { series: 'sluice_merge_stalled{dataset="orders"}', values: 1x40 }
      - { series: 'sluice_merge_lag_seconds{dataset="orders"}', values: 0+60x40 }
      - { series: 'sluice_lag_seconds{dataset="orders",topic="t",partition="0"}', values: 0+60x40 }
      - { series: 'sluice_dead_letters_total{dataset="orders",cause="MALFORMED_BODY"}', values: 0x35 1x4 }
      - { series: 'sluice_rollbacks_total{dataset="orders",code="FENCED"}', values: 0+1x40 }
      - { series: 'sluice_worker_restarts_total{instance="b"}', values: 0+1x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="SluiceDown"}', value: 1 }
          - { labels: '{alertname="SluiceNotReady"}', value: 1 }
          - { labels: '{alertname="SluicePartitionParked"}', value: 1 }
          - { labels: '{alertname="SluicePartitionWaiting"}', value: 1 }
          - { labels: '{alertname="SluiceStalled"}', value: 1 }
          - { labels: '{alertname="SluiceMergeParked"}', value: 1 }
          - { labels: '{alertname="SluiceMergeStalled"}', value: 1 }
          - { labels: '{alertname="SluiceMergeLagging"}', value: 1 }
          - { labels: '{alertname="SluiceTopicMissing"}', value: 1 }
          - { labels: '{alertname="SluiceLagging"}', value: 1 }
          - { labels: '{alertname="SluiceDeadLetters"}', value: 1 }
          - { labels: '{alertname="SluiceRollingBack"}', value: 1 }
          - { labels: '{alertname="SluiceWorkersDying"}', value: 1 }
    alert_rule_test:
      - alertname: SluiceLagging
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, dataset: orders, topic: t }
            exp_annotations: { summary: orders is 40m 0s behind t }

  - name: no target at all counts as down
    interval: 1m
    alert_rule_test:
      - alertname: SluiceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: sluice }
            exp_annotations: { summary: Sluice cannot be scraped }

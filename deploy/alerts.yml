# Prometheus alert rules. They expect the scrape job to be named "sluice". docs/operations.md says what to do for each.
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: up{job="sluice"} == 0 or absent(up{job="sluice"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Sluice cannot be scraped

      - alert: SluiceNotReady
        expr: sluice_ready == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not committing; its /readyz says why"

      - alert: SluicePartitionParked
        expr: sum by (job, namespace, dataset) (sluice_parked_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Partitions of {{ $labels.dataset }} wait for a person; sluice status says why"

      - alert: SluicePartitionWaiting
        expr: sum by (job, namespace, dataset) (sluice_waiting_partitions) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Partitions of {{ $labels.dataset }} keep failing; sluice status says why"

      # Each process also counts the partitions that nobody reads, so this takes the most, and not the sum.
      - alert: SluiceStalled
        expr: max by (job, namespace, dataset) (sluice_stalled_partitions) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Events of {{ $labels.dataset }} wait, and get no commit; sluice status says where"

      - alert: SluiceMergeParked
        expr: max by (job, namespace, dataset) (sluice_merge_hold{state="parked"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The current table of {{ $labels.dataset }} waits for a person; sluice status says why"

      # Merges that keep failing stall the table too.
      - alert: SluiceMergeStalled
        expr: max by (job, namespace, dataset) (sluice_merge_stalled) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Commits of {{ $labels.dataset }} do not reach its current table; sluice status says why"

      - alert: SluiceMergeLagging
        expr: max by (job, namespace, dataset) (sluice_merge_lag_seconds) > 900
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The current table of {{ $labels.dataset }} is {{ $value | humanizeDuration }} behind its log"

      - alert: SluiceTopicMissing
        expr: max by (job, namespace, dataset) (sluice_missing_topics) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A topic of {{ $labels.dataset }} does not exist; sluice status names it"

      # Keep the threshold well above batch.maxAge, and well below the topics' retention.
      - alert: SluiceLagging
        expr: max by (job, namespace, dataset, topic) (sluice_lag_seconds) > 900
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.dataset }} is {{ $value | humanizeDuration }} behind {{ $labels.topic }}"

      - alert: SluiceDeadLetters
        expr: sum by (job, namespace, dataset, cause) (increase(sluice_dead_letters_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.dataset }} has new dead letters of {{ $labels.cause }}; see sluice dlq summary"

      # A rebalance fences a batch or two.
      - alert: SluiceRollingBack
        expr: sum by (job, namespace, dataset, code) (increase(sluice_rollbacks_total[10m])) > 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Batches of {{ $labels.dataset }} keep rolling back with {{ $labels.code }}"

      - alert: SluiceWorkersDying
        expr: increase(sluice_worker_restarts_total[30m]) > 2
        labels: { severity: warning }
        annotations:
          summary: "Workers of {{ $labels.instance }} keep dying; its log says why"

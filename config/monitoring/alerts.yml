# Prometheus alert rules for startline. docs/monitoring.md explains them.
# Every replica reports the same cluster, so each rule first takes the maximum over replicas.
groups:
  - name: startline
    rules:
      - alert: StartlineJobWaitingTooLong
        expr: max without (instance, pod) (startline_oldest_queued_job_seconds) > 600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A job has waited {{ $value | humanizeDuration }} for pool {{ $labels.pool }}.
          description: "`startline status` shows the pool, and `startline why JOB` the cause and the fix."

      # The reason is dropped, so that a pool which fails in changing ways still fires.
      - alert: StartlinePoolFailing
        expr: max without (instance, pod, reason) (startline_pool_ready{reason!~"Paused|Deleting"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} is not ready.
          description: Its Ready condition has the cause and the fix. `startline doctor` checks the rest.

      - alert: StartlineRunnersFailing
        expr: |
          sum without (reason) (max without (instance, pod) (increase(startline_runner_failures_total[30m]))) >= 5
          > 0.2 * max without (instance, pod) (increase(startline_runners_finished_total[30m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the runners of pool {{ $labels.pool }} end badly.
          description: "`kubectl get slrunner -A -o wide` shows each one's reason and message."

      - alert: StartlineGitHubQuotaLow
        expr: max without (instance, pod) (startline_github_quota_remaining / startline_github_quota_limit) < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Credential {{ $labels.credential }} has {{ $value | humanizePercentage }} of its GitHub quota left.
          description: Add a credential to the pools' spec.github.credentials, or give other users of this one their own.

      - alert: StartlineGitHubRateLimited
        expr: max without (instance, pod, calls) (startline_github_rate_limited_seconds) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: GitHub keeps refusing credential {{ $labels.credential }}.
          description: Add a credential to the pools' spec.github.credentials, or lower GITHUB_WRITES_PER_MINUTE.

      # Silence proves nothing on a quiet day. Jobs that only sweep finds do. A scale set expects no webhook.
      - alert: StartlineWebhooksNotArriving
        expr: |
          max without (instance, pod, via) (increase(startline_jobs_recorded_total{via="sweep"}[30m])) >= 3
          > 0.25 * max without (instance, pod, via) (increase(startline_jobs_recorded_total{via="webhook"}[30m]))
          unless on (pool) startline_scale_set_capacity_jobs
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the jobs of pool {{ $labels.pool }} come without a webhook, and so start late.
          description: "`startline doctor` checks the webhook and its recent deliveries."

      # A listener that has stopped cannot make its pools unready. One that waits for ARC's session has done so.
      - alert: StartlineListenerNotPolling
        expr: |
          time() - max without (instance, pod) (startline_scale_set_last_poll_timestamp_seconds) > 300
          unless on (pool) startline_pool_ready{reason=~"ScaleSetInUse|Deleting"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The scale set of pool {{ $labels.pool }} has not been polled for five minutes, so its jobs do not arrive.
          description: "`startline doctor` checks listen and the pool's credentials."

      - alert: StartlineSweepNotRunning
        expr: time() - max without (instance, pod, credential) (startline_last_sweep_timestamp_seconds) > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No sweep has used a credential for ten minutes, so a job whose webhook is lost stays queued.
          description: "`startline doctor` checks the PingSource, the sweep service and the credentials."

      - alert: StartlineSweepBehind
        expr: max without (instance, pod) (startline_sweep_behind_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: sweep is {{ $value | humanizeDuration }} behind with credential {{ $labels.credential }}, so a job whose webhook is lost waits longer.
          description: GitHub is slow or failing, or has more runs than sweep's share of the quota can read. `startline doctor` has the fix.

      - alert: StartlineDeadLetters
        expr: max without (instance, pod) (increase(startline_dead_letters_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: Events were refused, or ran out of retries.
          description: sweep redoes their work. Search its log for "dead letter" to see which service failed.

      - alert: StartlineMetricsAbsent
        expr: absent(startline_dead_letters_total)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: startline's metrics are missing, so its other alerts cannot fire.
          description: Check that the exporter runs, is scraped, and can reach the API server.

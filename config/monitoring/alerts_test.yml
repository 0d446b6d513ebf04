# promtool test rules config/monitoring/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  # One alert from two replicas, and none for a busy pool whose queue moves.
  - interval: 1m
    input_series:
      - {series: 'startline_oldest_queued_job_seconds{pool="ci/stuck", instance="a"}', values: 0+60x20}
      - {series: 'startline_oldest_queued_job_seconds{pool="ci/stuck", instance="b"}', values: 0+60x20}
      - {series: 'startline_oldest_queued_job_seconds{pool="ci/busy", instance="a"}', values: 500+0x20}
    alert_rule_test:
      - {eval_time: 12m, alertname: StartlineJobWaitingTooLong, exp_alerts: []}
      - eval_time: 13m
        alertname: StartlineJobWaitingTooLong
        exp_alerts:
          - exp_labels: {pool: ci/stuck, severity: warning}
            exp_annotations:
              summary: A job has waited 13m 0s for pool ci/stuck.
              description: "`startline status` shows the pool, and `startline why JOB` the cause and the fix."

  # A change of reason does not restart the wait. A paused pool is not failing.
  - interval: 1m
    input_series:
      - {series: 'startline_pool_ready{pool="ci/broken", reason="Crashed"}', values: 0+0x5 stale}
      - {series: 'startline_pool_ready{pool="ci/broken", reason="ImagePullFailed"}', values: _ _ _ _ _ _ 0+0x14}
      - {series: 'startline_pool_ready{pool="ci/paused", reason="Paused"}', values: 0+0x20}
      - {series: 'startline_pool_ready{pool="ci/fine", reason="Ready"}', values: 1+0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: StartlinePoolFailing, exp_alerts: []}
      - eval_time: 10m
        alertname: StartlinePoolFailing
        exp_alerts:
          - exp_labels: {pool: ci/broken, severity: critical}
            exp_annotations:
              summary: Pool ci/broken is not ready.
              description: Its Ready condition has the cause and the fix. `startline doctor` checks the rest.

  # Reasons add up. A small share of many runners, or all of very few, is no alarm.
  - interval: 1m
    input_series:
      - {series: 'startline_runner_failures_total{pool="ci/bad", reason="Evicted"}', values: 0 3+0x40}
      - {series: 'startline_runner_failures_total{pool="ci/bad", reason="OutOfMemory"}', values: 0 3+0x40}
      - {series: 'startline_runners_finished_total{pool="ci/bad"}', values: 0 10+0x40}
      - {series: 'startline_runner_failures_total{pool="ci/large", reason="Evicted"}', values: 0+1x40}
      - {series: 'startline_runners_finished_total{pool="ci/large"}', values: 0+100x40}
      - {series: 'startline_runner_failures_total{pool="ci/small", reason="Evicted"}', values: 0 2+0x40}
      - {series: 'startline_runners_finished_total{pool="ci/small"}', values: 0 2+0x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: StartlineRunnersFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: StartlineRunnersFailing
        exp_alerts:
          - exp_labels: {pool: ci/bad, severity: warning}
            exp_annotations:
              summary: Over a fifth of the runners of pool ci/bad end badly.
              description: "`kubectl get slrunner -A -o wide` shows each one's reason and message."
      - {eval_time: 35m, alertname: StartlineRunnersFailing, exp_alerts: []}

  # The alert ends when the quota is renewed.
  - interval: 1m
    input_series:
      - {series: 'startline_github_quota_remaining{credential="low"}', values: 250+0x10 5000+0x10}
      - {series: 'startline_github_quota_limit{credential="low"}', values: 5000+0x20}
      - {series: 'startline_github_quota_remaining{credential="fine"}', values: 600+0x20}
      - {series: 'startline_github_quota_limit{credential="fine"}', values: 5000+0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: StartlineGitHubQuotaLow, exp_alerts: []}
      - eval_time: 5m
        alertname: StartlineGitHubQuotaLow
        exp_alerts:
          - exp_labels: {credential: low, severity: warning}
            exp_annotations:
              summary: Credential low has 5% of its GitHub quota left.
              description: Add a credential to the pools' spec.github.credentials, or give other users of this one their own.
      - {eval_time: 12m, alertname: StartlineGitHubQuotaLow, exp_alerts: []}

  # A short limit is part of a burst.
  - interval: 1m
    input_series:
      - {series: 'startline_github_rate_limited_seconds{credential="long", calls="all"}', values: 0+0x20}
      - {series: 'startline_github_rate_limited_seconds{credential="long", calls="registrations"}', values: 1200-60x20}
      - {series: 'startline_github_rate_limited_seconds{credential="short", calls="all"}', values: 60 0+0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: StartlineGitHubRateLimited, exp_alerts: []}
      - eval_time: 10m
        alertname: StartlineGitHubRateLimited
        exp_alerts:
          - exp_labels: {credential: long, severity: warning}
            exp_annotations:
              summary: GitHub keeps refusing credential long.
              description: Add a credential to the pools' spec.github.credentials, or lower GITHUB_WRITES_PER_MINUTE.

  # Neither a quiet pool nor an odd lost webhook fires.
  - interval: 1m
    input_series:
      - {series: 'startline_jobs_recorded_total{pool="ci/deaf", via="sweep"}', values: 0+1x30}
      - {series: 'startline_jobs_recorded_total{pool="ci/deaf", via="webhook"}', values: 900+0x30}
      - {series: 'startline_jobs_recorded_total{pool="ci/quiet", via="sweep"}', values: 0 1+0x30}
      - {series: 'startline_jobs_recorded_total{pool="ci/quiet", via="webhook"}', values: 0+0x30}
      - {series: 'startline_jobs_recorded_total{pool="ci/large", via="sweep"}', values: 0+1x30}
      - {series: 'startline_jobs_recorded_total{pool="ci/large", via="webhook"}', values: 0+50x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: StartlineWebhooksNotArriving, exp_alerts: []}
      - eval_time: 15m
        alertname: StartlineWebhooksNotArriving
        exp_alerts:
          - exp_labels: {pool: ci/deaf, severity: warning}
            exp_annotations:
              summary: Over a fifth of the jobs of pool ci/deaf come without a webhook, and so start late.
              description: "`startline doctor` checks the webhook and its recent deliveries."

  # Sweeps stop after 20 minutes. Until then, one unused credential does not fire.
  - interval: 1m
    input_series:
      - {series: 'startline_last_sweep_timestamp_seconds{credential="used"}', values: 0+60x20 1200+0x20}
      - {series: 'startline_last_sweep_timestamp_seconds{credential="missing"}', values: 0+0x40}
    alert_rule_test:
      - {eval_time: 35m, alertname: StartlineSweepNotRunning, exp_alerts: []}
      - eval_time: 36m
        alertname: StartlineSweepNotRunning
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No sweep has used a credential for ten minutes, so a job whose webhook is lost stays queued.
              description: "`startline doctor` checks the PingSource, the sweep service and the credentials."

  - interval: 1m
    input_series:
      - {series: 'startline_sweep_behind_seconds{credential="busy"}', values: 0+60x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: StartlineSweepBehind, exp_alerts: []}
      - eval_time: 11m
        alertname: StartlineSweepBehind
        exp_alerts:
          - exp_labels: {severity: warning, credential: busy}
            exp_annotations:
              summary: sweep is 11m 0s behind with credential busy, so a job whose webhook is lost waits longer.
              description: GitHub is slow or failing, or has more runs than sweep's share of the quota can read. `startline doctor` has the fix.

  # The count outlives the exporter, so only a rise is news.
  - interval: 1m
    input_series:
      - {series: 'startline_dead_letters_total{instance="a"}', values: 7+0x10 8+0x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: StartlineDeadLetters, exp_alerts: []}
      - eval_time: 11m
        alertname: StartlineDeadLetters
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Events were refused, or ran out of retries.
              description: sweep redoes their work. Search its log for "dead letter" to see which service failed.
      - {eval_time: 30m, alertname: StartlineDeadLetters, exp_alerts: []}

  # The exporter goes after five minutes.
  - interval: 1m
    input_series:
      - {series: 'startline_dead_letters_total{instance="a"}', values: 0+0x5 stale}
    alert_rule_test:
      - {eval_time: 15m, alertname: StartlineMetricsAbsent, exp_alerts: []}
      - eval_time: 16m
        alertname: StartlineMetricsAbsent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: startline's metrics are missing, so its other alerts cannot fire.
              description: Check that the exporter runs, is scraped, and can reach the API server.

  # A set that ARC still holds is no listener's fault, and no scale set expects a webhook.
  - interval: 1m
    input_series:
      - {series: 'startline_scale_set_last_poll_timestamp_seconds{pool="ci/deaf", instance="a"}', values: 0+60x5 300+0x20}
      - {series: 'startline_scale_set_last_poll_timestamp_seconds{pool="ci/fine", instance="a"}', values: 0+60x25}
      - {series: 'startline_scale_set_last_poll_timestamp_seconds{pool="ci/arc", instance="a"}', values: 0+0x25}
      - {series: 'startline_pool_ready{pool="ci/arc", reason="ScaleSetInUse"}', values: 0+0x25}
      - {series: 'startline_scale_set_capacity_jobs{pool="ci/fine"}', values: 10+0x25}
      - {series: 'startline_jobs_recorded_total{pool="ci/fine", via="sweep"}', values: 0+2x25}
      - {series: 'startline_jobs_recorded_total{pool="ci/fine", via="webhook"}', values: 0+0x25}
    alert_rule_test:
      - {eval_time: 20m, alertname: StartlineWebhooksNotArriving, exp_alerts: []}
      - {eval_time: 12m, alertname: StartlineListenerNotPolling, exp_alerts: []}
      - eval_time: 13m
        alertname: StartlineListenerNotPolling
        exp_alerts:
          - exp_labels: {pool: ci/deaf, severity: critical}
            exp_annotations:
              summary: The scale set of pool ci/deaf has not been polled for five minutes, so its jobs do not arrive.
              description: "`startline doctor` checks listen and the pool's credentials."

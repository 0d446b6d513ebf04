pools:
  - namespace: startline-runners
    name: linux
    ready: true
    queued: 1
    starting: 1
    busy: 1
    target: 2
    targetReason: 1 busy + 1 queued + 0 idle = 2
    maxRunners: 40
    wait: {jobs: 12, p50Seconds: 4.25, p95Seconds: 95, maxSeconds: 130}
    runners:
      - {name: linux-3f9a1-11, phase: Busy, requestedAt: "2026-03-02T14:01:00Z", job: {id: 455, repository: acme/web, name: test}}
      - {name: linux-3f9a1-12, phase: Starting, requestedAt: "2026-03-02T14:04:30Z", reason: Unschedulable, message: "0/3 nodes are available: 3 Insufficient cpu."}
  - {namespace: startline-runners, name: arm, ready: true, idle: 2, target: 2, targetReason: 0 busy + 0 queued + 2 idle = 2, minRunners: 2, maxRunners: 10}
  - namespace: team-web
    name: a-pool-with-a-long-name
    reason: CredentialRejected
    message: GitHub rejects the token of the Secret github, which may have expired or have been revoked.
    queued: 1200
    target: 100
    targetReason: 0 busy + 1200 queued + 0 idle = 1200, capped at 100
    maxRunners: 100
quotas:
  - name: fleet
    limits: {runners: 10}
    used: {runners: 10}
    usage: runners 10/10
    waiting: 3
    next: deploy
    shares:
      - {name: deploy, used: {runners: 0}, fair: {runners: 5}, waiting: 1}
      - {name: rest, used: {runners: 10}, fair: {runners: 5}, borrowed: {runners: 5}, waiting: 2}

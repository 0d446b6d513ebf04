jobs:
  - job: {id: 456, repository: acme/web, workflow: CI, name: build}
    state: queued
    pool: startline-runners/linux
    timeline:
      - {name: queued, at: "2026-03-02T14:02:11Z", detail: "self-hosted, linux"}
      - {name: pool chosen, at: "2026-03-02T14:02:12Z", detail: startline-runners/linux}
      - {name: pod, at: "2026-03-02T14:01:40Z", detail: linux-3f9a1-12 (next in line)}
      - {name: node}
      - {name: online}
      - {name: started}
    cause: Unschedulable
    message: "No node can take the runner's pod: 0/3 nodes are available: 3 Insufficient cpu."
    fix: Wait for the node autoscaler, add nodes, or relax the requests, node selector and tolerations in spec.template.
    command: kubectl describe -n startline-runners pod linux-3f9a1-12
    notes: [GitHub was not asked.]
  - {job: {id: 457, name: lint}, state: queued, pool: startline-runners/linux, cause: Unschedulable}
  - {job: {id: 455, name: test}, state: in_progress, cause: Running}

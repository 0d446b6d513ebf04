healthy: false
findings:
  - {check: crds, result: ok, message: "All are installed, with every field that this version uses."}
  - {check: webhook, result: skip, message: The credential may not read the organisation's webhooks.}
  - {check: pool, result: warn, subject: startline-runners/arm, message: It is paused., fix: startline resume arm}
  - check: services
    result: fail
    subject: reap
    message: It is not private, so anyone who reaches it can send it events.
    fix: Give it the label networking.knative.dev/visibility=cluster-local.

apiVersion: v2
name: startline
description: Autoscales self-hosted GitHub Actions runners, with a fresh pod for each job
type: application
# A release sets both versions to its own.
version: 0.0.0
appVersion: devel
keywords: [github-actions, runners, autoscaling, knative]

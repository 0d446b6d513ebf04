# Queue depth, with standby runners only in office hours. The first open window wins.
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: scheduled
  namespace: startline-runners
spec:
  github:
    url: https://github.com/acme
    credentials: [github]
  labels: [self-hosted, linux, x64]
  maxRunners: 50
  schedules:
    - name: winter-break
      start: '2027-12-24T00:00:00Z'
      end: '2028-01-04T00:00:00Z'
      maxRunners: 5
    - name: office-hours
      cron: '0 9 * * MON-FRI'
      duration: 8h
      timeZone: Europe/London
      minRunners: 4
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}

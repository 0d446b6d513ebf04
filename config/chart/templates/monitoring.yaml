{{- $system := include "startline.systemNamespace" . | quote }}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: startline
  namespace: {{ $system }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: startline
      app.kubernetes.io/component: {{ eq .Values.variant "standalone" | ternary "standalone" "exporter" }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ quote .Values.podMonitor.interval }}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: startline
  namespace: {{ $system }}
  labels: {{ toJson .Values.alerts.labels }}
spec: {{- .Files.Get "generated/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: startline-dashboard
  namespace: {{ $system }}
  labels: {{ toJson .Values.dashboard.labels }}
data:
  startline.json: | {{- .Files.Get "generated/dashboard.json" | trim | nindent 4 }}
{{- end }}

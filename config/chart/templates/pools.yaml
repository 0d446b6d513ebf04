{{- range $name, $pool := .Values.pools }}
{{- $spec := deepCopy $.Values.poolDefaults }}
{{- include "startline.merge" (list $spec (deepCopy $pool)) }}
{{- $_ := set $spec "labels" (concat ($.Values.poolDefaults.labels | default list) ($pool.labels | default (list $name)) | uniq) }}
{{- $namespace := $spec.namespace | default (first $.Values.runnerNamespaces) }}
{{- if not (has $namespace $.Values.runnerNamespaces) }}
  {{- fail (printf "pools.%s is in the namespace %q, which is not among runnerNamespaces" $name $namespace) }}
{{- end }}
{{- if not (dig "github" "url" "" $spec) }}
  {{- fail (printf "pools.%s has no github.url: set it there or in poolDefaults" $name) }}
{{- end }}
{{- if and (eq (toString $spec.containerMode) "kubernetes") (not (has $namespace $.Values.hooksNamespaces)) }}
  {{- fail (printf "pools.%s has containerMode: kubernetes, so its namespace %q must be among hooksNamespaces" $name $namespace) }}
{{- end }}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerPool
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $namespace }}
spec: {{- omit $spec "namespace" | toYaml | nindent 2 }}
{{- end }}
{{- range $name, $spec := .Values.quotas }}
---
apiVersion: startline.dev/v1alpha1
kind: RunnerQuota
metadata:
  name: {{ quote $name }}
  namespace: {{ include "startline.systemNamespace" $ | quote }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}

{{- /* What values.schema.json cannot check. This file makes no object. */ -}}
{{- $system := include "startline.systemNamespace" . -}}
{{- if not .Values.image -}}
  {{- fail "image is not set: pass --set image=REFERENCE" -}}
{{- end -}}
{{- if has $system .Values.runnerNamespaces -}}
  {{- fail (printf "%q cannot be both the system namespace and a runner namespace: jobs would run beside the GitHub credentials" $system) -}}
{{- end -}}
{{- range .Values.hooksNamespaces -}}
  {{- if not (has . $.Values.runnerNamespaces) }}{{ fail (printf "the hooks namespace %q is not among runnerNamespaces" .) }}{{ end -}}
{{- end -}}
{{- range list "SYSTEM_NAMESPACE" "RUNNER_NAMESPACE" "METRICS_ADDRESS" "GITHUB_WEBHOOK_SECRET" "LISTEN_ADDRESS" "ROLE" "PORT" "K_SERVICE" "K_CONFIGURATION" "K_REVISION" -}}
  {{- if hasKey $.Values.env . }}{{ fail (printf "env cannot set %s, which comes from another value, the Secret startline-webhook or Knative" .) }}{{ end -}}
{{- end -}}
{{- if and (or .Values.ingress.enabled .Values.httpRoute.enabled) (ne .Values.variant "standalone") -}}
  {{- fail "ingress and httpRoute are for the variant standalone: Knative gives the Service source an address of its own" -}}
{{- end -}}

{{- /* A pool in a namespace that is no longer served would keep its runners and their registrations for ever. */ -}}
{{- if and .Release.IsUpgrade (.Capabilities.APIVersions.Has "startline.dev/v1alpha1/RunnerPool") -}}
  {{- range (lookup "startline.dev/v1alpha1" "RunnerPool" "" "").items -}}
    {{- $namespace := .metadata.namespace -}}
    {{- if not (has $namespace $.Values.runnerNamespaces) -}}
      {{- if include "startline.owns" (list $ (lookup "rbac.authorization.k8s.io/v1" "Role" $namespace "startline-score")) -}}
        {{- fail (printf "the pool %s/%s still exists: delete it, and wait until it is gone, before its namespace leaves runnerNamespaces" $namespace .metadata.name) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

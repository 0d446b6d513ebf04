{{/* Prints one object of the install, with the values that apply to its kind. Each template here takes the root and the object. */}}
{{- define "startline.object" -}}
{{- $object := index . 1 -}}
{{- $omit := "" -}}
{{- if eq $object.kind "Namespace" -}}
  {{- $omit = include "startline.namespace" . -}}
{{- else if eq $object.kind "NetworkPolicy" -}}
  {{- $omit = include "startline.networkPolicy" . -}}
{{- else if dig "spec" "template" "spec" "containers" "" $object -}}
  {{- include "startline.workload" . -}}
{{- end -}}
{{- if not $omit }}
---
{{ toYaml $object }}
{{- end -}}
{{- end -}}

{{/* Prints "omit" for a namespace that someone else made. The others outlast the release, since they hold credentials. */}}
{{- define "startline.namespace" -}}
{{- $root := index . 0 -}}
{{- $metadata := (index . 1).metadata -}}
{{- $live := lookup "v1" "Namespace" "" $metadata.name -}}
{{- $_ := set $metadata "annotations" (dict "helm.sh/resource-policy" "keep") -}}
{{- if or (eq $metadata.name $root.Release.Namespace) (and $live (not (include "startline.owns" (list $root $live)))) -}}
  {{- $label := "pod-security.kubernetes.io/enforce" -}}
  {{- $level := dig "labels" $label "" $metadata -}}
  {{- if and $level (not (has (dig "metadata" "labels" $label "" $live) (list $level "restricted"))) -}}
    {{- fail (printf "the chart did not make the hooks namespace %s, so it cannot keep jobs there from making privileged pods. Run: kubectl label --overwrite namespace %s %s=%s" $metadata.name $metadata.name $label $level) -}}
  {{- end -}}
  omit
{{- end -}}
{{- end -}}

{{- define "startline.networkPolicy" -}}
{{- $values := (index . 0).Values.networkPolicy -}}
{{- $policy := index . 1 -}}
{{- if not $values.enabled -}}
  omit
{{- else if eq $policy.metadata.name "startline-runners" -}}
  {{- $_ := set $policy.spec "egress" (concat $policy.spec.egress $values.extraEgress) -}}
{{- else if eq $policy.metadata.name "startline-api-server" -}}
  {{- $rule := first $policy.spec.egress -}}
  {{- range $values.apiServerCIDRs -}}
    {{- $_ := set $rule "to" (append ($rule.to | default list) (dict "ipBlock" (dict "cidr" .))) -}}
  {{- end -}}
  {{- /* This cluster's API server may have a port of its own. */ -}}
  {{- range (lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes").ports -}}
    {{- $_ := set $rule "ports" (append $rule.ports (dict "protocol" "TCP" "port" (float64 .port)) | uniq) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "startline.workload" -}}
{{- $values := (index . 0).Values -}}
{{- $pod := (index . 1).spec.template -}}
{{- include "startline.place" (list (index . 0) $pod.spec) -}}
{{- /* The install's own labels win, since selectors depend on them. */ -}}
{{- $_ := merge $pod.metadata.labels $values.podLabels -}}
{{- with $values.podAnnotations -}}
  {{- $_ := set $pod.metadata "annotations" (merge (deepCopy .) ($pod.metadata.annotations | default dict)) -}}
{{- end -}}
{{- range $container := $pod.spec.containers -}}
  {{- include "startline.merge" (list $container.resources $values.resources) -}}
  {{- $env := list -}}
  {{- range $container.env }}{{ if not (hasKey $values.env .name) }}{{ $env = append $env . }}{{ end }}{{ end -}}
  {{- range $name, $value := $values.env -}}
    {{- /* toString would print a large number with an exponent. */ -}}
    {{- $env = append $env (dict "name" $name "value" (kindIs "string" $value | ternary $value (toJson $value))) -}}
  {{- end -}}
  {{- $_ := set $container "env" $env -}}
{{- end -}}
{{- end -}}

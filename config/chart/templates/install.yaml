{{- /*
The objects of `startline manifests`. generated/objects.yaml lists each with the settings that it belongs
to, and with names that start with x- where the image and the namespaces go.
*/ -}}
{{- $system := include "startline.systemNamespace" . -}}
{{- $metrics := or .Values.metrics.enabled .Values.podMonitor.enabled -}}
{{- range $entry := .Files.Get "generated/objects.yaml" | fromYamlArray -}}
  {{- if and (has $.Values.variant $entry.variants) (has $metrics $entry.metrics) -}}
    {{- $text := toJson $entry.object
      | replace ".x-system-namespace\"" (printf "%s\"" (include "startline.suffix" $))
      | replace "x-system-namespace" $system
      | replace "x-runner-namespace,x-other-namespace" (join "," $.Values.runnerNamespaces)
      | replace "[\"x-runner-namespace\",\"x-other-namespace\"]" (toJson $.Values.runnerNamespaces)
      | replace "\"x-image\"" (toJson $.Values.image) -}}
    {{- range $namespace := contains "x-runner-namespace" $text | ternary $.Values.runnerNamespaces (list "") -}}
      {{- $hooks := eq $namespace "" | ternary (not (empty $.Values.hooksNamespaces)) (has $namespace $.Values.hooksNamespaces) -}}
      {{- if has $hooks $entry.hooks -}}
        {{- include "startline.object" (list $ (replace "x-runner-namespace" $namespace $text | fromJson)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

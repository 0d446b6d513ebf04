{{- $system := include "startline.systemNamespace" . -}}

{{- /* Pools need the services and their rights until the last job has ended, and Helm would delete all at once. */ -}}
{{- include "startline.hook" (dict "root" . "when" "pre-delete" "namespace" $system
  "args" (concat (list "delete-pools") .Values.runnerNamespaces)
  "rule" (dict "apiGroups" (list "startline.dev") "resources" (list "runnerpools") "verbs" (list "list" "deletecollection"))) -}}

{{- /* Helm installs the files in crds/ but never updates them, and an old CRD silently drops new fields. */ -}}
{{- $names := list -}}
{{- $present := false -}}
{{- $outdated := false -}}
{{- range $path, $_ := .Files.Glob "crds/*.yaml" -}}
  {{- $wanted := $.Files.Get $path | fromYaml -}}
  {{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $wanted.metadata.name -}}
  {{- $names = append $names $wanted.metadata.name -}}
  {{- if $live }}{{ $present = true }}{{ end -}}
  {{- if ne (dig "spec" "versions" "" $live | toJson) (toJson $wanted.spec.versions) }}{{ $outdated = true }}{{ end -}}
{{- end -}}
{{- if and $present $outdated -}}
  {{- include "startline.hook" (dict "root" . "when" "pre-install,pre-upgrade"
    "namespace" (empty (lookup "v1" "Namespace" "" $system) | ternary .Release.Namespace $system)
    "args" (list "apply-crds")
    "rule" (dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "resourceNames" $names "verbs" (list "create" "patch"))) -}}
{{- end -}}

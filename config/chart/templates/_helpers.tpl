{{/* Credentials do not belong in the namespace default, which Helm uses when none is named. */}}
{{- define "startline.systemNamespace" -}}
{{- .Values.systemNamespace | default (eq .Release.Namespace "default" | ternary "startline" .Release.Namespace) -}}
{{- end -}}

{{/* The end of a cluster-wide object's name, which keeps two installs apart. */}}
{{- define "startline.suffix" -}}
{{- $system := include "startline.systemNamespace" . -}}
{{- if ne $system "startline" }}.{{ $system }}{{ end -}}
{{- end -}}

{{/* Prints "true" if the live object is this release's. It takes the root and the object. */}}
{{- define "startline.owns" -}}
{{- $release := (index . 0).Release -}}
{{- $annotations := dig "metadata" "annotations" dict (index . 1) -}}
{{- if and (eq (get $annotations "meta.helm.sh/release-name") $release.Name) (eq (get $annotations "meta.helm.sh/release-namespace") $release.Namespace) }}true{{ end -}}
{{- end -}}

{{/* Gives a pod's spec the values that place it and pull its image. It takes the root and the spec. */}}
{{- define "startline.place" -}}
{{- $spec := index . 1 -}}
{{- range $field, $value := pick (index . 0).Values "nodeSelector" "tolerations" "affinity" "priorityClassName" "imagePullSecrets" -}}
  {{- if $value }}{{ include "startline.merge" (list $spec (dict $field (deepCopy $value))) }}{{ end -}}
{{- end -}}
{{- end -}}

{{/*
Merges the second map into the first, in place. Unlike Helm's own merge, it lets false and 0 win, and
merges the items of two lists by their names. A null removes a field.
*/}}
{{- define "startline.merge" -}}
{{- $base := index . 0 -}}
{{- range $key, $value := index . 1 -}}
  {{- $old := get $base $key -}}
  {{- if kindIs "invalid" $value -}}
    {{- $_ := unset $base $key -}}
  {{- else if and (kindIs "map" $value) (kindIs "map" $old) -}}
    {{- include "startline.merge" (list $old $value) -}}
  {{- else if and (include "startline.isNamedList" (list $value)) (include "startline.isNamedList" (list $old)) -}}
    {{- range $item := $value -}}
      {{- $merged := false -}}
      {{- range $old -}}
        {{- if eq .name $item.name -}}
          {{- /* A variable or a volume has one source, so it is replaced whole. */ -}}
          {{- if has $key (list "env" "volumes") }}{{ $same := . }}{{ range keys $same }}{{ $_ := unset $same . }}{{ end }}{{ end -}}
          {{- include "startline.merge" (list . $item) -}}
          {{- $merged = true -}}
        {{- end -}}
      {{- end -}}
      {{- if not $merged }}{{ $old = append $old $item }}{{ end -}}
    {{- end -}}
    {{- $_ := set $base $key $old -}}
  {{- else -}}
    {{- $_ := set $base $key $value -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Prints "true" for a list whose items all have names of their own. It takes a list of that one value. */}}
{{- define "startline.isNamedList" -}}
{{- $value := index . 0 -}}
{{- if and (kindIs "slice" $value) $value -}}
  {{- $names := list -}}
  {{- range $value }}{{ if kindIs "map" . }}{{ if .name }}{{ $names = append $names .name }}{{ end }}{{ end }}{{ end -}}
  {{- if eq (len (uniq $names)) (len $value) }}true{{ end -}}
{{- end -}}
{{- end -}}

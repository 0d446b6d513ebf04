{{/*
Prints a Job that runs `startline helm-hook` with .args at the moments in .when, and an account that has
the one .rule for as long.
*/}}
{{- define "startline.hook" -}}
{{- $name := print "startline-" (first .args) -}}
{{- $clusterName := print $name (include "startline.suffix" .root) -}}
{{- $annotations := dict "helm.sh/hook" .when "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
{{- $pod := dict "serviceAccountName" $name "restartPolicy" "Never" "nodeSelector" (dict "kubernetes.io/os" "linux") -}}
{{- include "startline.place" (list .root $pod) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .namespace }}
  annotations: {{ toJson $annotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  annotations: {{ toJson $annotations }}
rules: [{{ toJson .rule }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  annotations: {{ toJson $annotations }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ quote .namespace }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $annotations | toJson }}
spec:
  template:
    metadata:
      labels: {{ toJson .root.Values.podLabels }}
      annotations: {{ toJson .root.Values.podAnnotations }}
    spec:
      {{- toYaml $pod | nindent 6 }}
      containers:
        - name: startline
          image: {{ quote .root.Values.image }}
          args: {{ prepend .args "helm-hook" | toJson }}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
{{- end -}}

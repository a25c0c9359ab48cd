{{/* A Deployment before it gets its sidecar. Takes chart, component, values (an agent's or a role's) and containers. */}}
{{- define "agent-sidecar.deployment" -}}
{{- $id := list .chart .component -}}
{{- $selector := include "agent-sidecar.selector" $id | fromYaml -}}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $selector) -}}
{{- $pod := dict "automountServiceAccountToken" false "topologySpreadConstraints" (list $spread) "containers" .containers -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
spec:
  {{- /* Left out unless it is given, for an autoscaler to own. */}}
  {{- if hasKey .values "replicas" }}
  replicas: {{ int .values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector (.values.podLabels | default dict) | toJson }}
      annotations: {{ .values.podAnnotations | default dict | toJson }}
    spec: {{ mergeOverwrite $pod (.values.pod | default dict) | toJson }}
{{- end }}

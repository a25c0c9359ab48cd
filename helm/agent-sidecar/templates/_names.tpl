{{/* (list chart suffix). A long name ends in a hash, so that it stays distinct and fits a StatefulSet's labels. */}}
{{- define "agent-sidecar.name" -}}
{{- $name := printf "%s-%s" (first .).Release.Name (last .) | replace "." "-" -}}
{{- if gt (len $name) 52 -}}
{{- $name = printf "%s-%s" (trunc 43 $name | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* (list chart component) */}}
{{- define "agent-sidecar.selector" -}}
app.kubernetes.io/name: agent-sidecar
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . | quote }}
{{- end }}

{{/* (list chart component): an object's name, namespace and labels */}}
{{- define "agent-sidecar.metadata" -}}
{{- $chart := first . -}}
name: {{ include "agent-sidecar.name" . | quote }}
namespace: {{ $chart.Release.Namespace | quote }}
labels:
  {{- include "agent-sidecar.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $chart.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $chart.Release.Service }}
{{- end }}

{{- define "agent-sidecar.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
{{ $image.repository }}@{{ $image.digest }}
{{- else -}}
{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{/* What the restricted Pod Security level asks of a container */}}
{{- define "agent-sidecar.restricted" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Takes chart, component, ports and from, where nil is anyone. An empty `from` would be too, so it gets no rule. */}}
{{- define "agent-sidecar.networkPolicy" -}}
{{- $id := list .chart .component }}
{{- $policy := .chart.Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "agent-sidecar.metadata" $id | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "agent-sidecar.selector" $id | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    {{- with $policy.monitoringFrom }}
    {{- /* By number, since not every network plugin knows the port names of an init container. */}}
    - ports: [{port: {{ dig "opsPort" $.chart.Values.sidecar.opsPort ($.sidecar | default dict) | int }}}]
      from: {{ toJson . }}
    {{- end }}
    {{- if and .ports (or .from (kindIs "invalid" .from)) }}
    - ports:
        {{- range .ports }}
        - {port: {{ int .containerPort }}, protocol: {{ .protocol | default "TCP" }}}
        {{- end }}
      {{- with .from }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if $.chart.Values.trial.enabled }}
    - to:
        {{- range list "sidecar-nats" "sidecar-redis" }}
        - podSelector:
            matchLabels: {{ include "agent-sidecar.selector" (list $.chart .) | fromYaml | toJson }}
        {{- end }}
    {{- end }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- range .Values.agents }}
{{- $from := dig "allowFrom" (list (dict "podSelector" dict)) . }}
{{ include "agent-sidecar.networkPolicy" (dict "chart" $ "component" .name "sidecar" .sidecar "ports" .ports "from" $from) }}
{{- end }}
{{- range $role, $port := dict "ingress" 7402 "public" 7403 }}
{{- with get $.Values $role }}
{{- if .enabled }}
{{- $ports := list (dict "containerPort" $port) }}
{{ include "agent-sidecar.networkPolicy" (dict "chart" $ "component" (printf "sidecar-%s" $role) "sidecar" .sidecar "ports" $ports "from" .allowFrom) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

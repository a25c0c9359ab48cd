{{- $names := list }}
{{- range $agent := .Values.agents }}
{{- if has .name $names }}{{ fail (printf "two agents are named %s" .name) }}{{ end }}
{{- $names = append $names .name }}

{{- $container := dict "name" "agent" "image" (.image | default (include "agent-sidecar.image" $)) }}
{{- if not .image }}{{ $_ := set $container "imagePullPolicy" $.Values.image.pullPolicy }}{{ end }}
{{- $_ := set $container "securityContext" (include "agent-sidecar.restricted" $ | fromYaml) }}
{{- $container = mergeOverwrite $container (pick . "command" "args" "env" "ports" "resources") (.container | default dict) }}
{{- $workload := include "agent-sidecar.deployment" (dict "chart" $ "component" .name "values" . "containers" (list $container)) }}
{{ include "agent-sidecar.inject" (dict "chart" $ "agent" .name "sidecar" .sidecar "workload" $workload) }}

{{- with .ports }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "agent-sidecar.metadata" (list $ $agent.name) | nindent 2 }}
spec:
  selector:
    {{- include "agent-sidecar.selector" (list $ $agent.name) | nindent 4 }}
  ports:
    {{- range . }}
    - {name: {{ quote .name }}, port: {{ int .containerPort }}, protocol: {{ .protocol | default "TCP" }}}
    {{- end }}
{{- end }}
{{- end }}

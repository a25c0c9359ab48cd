{{/* The sidecar's container. Takes chart, role, options, native and stopSeconds. */}}
{{- define "agent-sidecar.container" -}}
{{- $options := .options -}}
{{- $exposed := get (dict "ingress" (list "hooks" 7402) "public" (list "public" 7403)) .role -}}
name: sidecar
image: {{ include "agent-sidecar.image" .chart | quote }}
imagePullPolicy: {{ .chart.Values.image.pullPolicy }}
args: [serve]
{{- if .native }}
restartPolicy: Always
{{- end }}
env:
  - {name: SIDECAR_CONFIG, value: /etc/sidecar/config/sidecar.toml}
  - {name: SIDECAR_OPS_LISTEN, value: "{{ $options.bindHost }}:{{ int $options.opsPort }}"}
  {{- if $exposed }}
  - {name: SIDECAR_{{ upper .role }}_LISTEN, value: "{{ $options.bindHost }}:{{ last $exposed }}"}
  {{- end }}
  {{- /* A native sidecar is signalled after the agent has gone, and a plain one along with it. */}}
  - {name: SIDECAR_DRAIN_TIMEOUT, value: "{{ ternary $options.lingerSeconds .stopSeconds .native | int }}s"}
  {{- range $name, $value := $options.env }}
  {{- if kindIs "map" $value }}
  - {{ merge (dict "name" $name) $value | toJson }}
  {{- else }}
  - {{ dict "name" $name "value" $value | toJson }}
  {{- end }}
  {{- end }}
ports:
  - {name: sidecar-ops, containerPort: {{ int $options.opsPort }}}
  {{- with $exposed }}
  - {name: {{ first . }}, containerPort: {{ last . }}}
  {{- end }}
{{- /* Not /startupz: a failed start-up probe restarts the container, and a restart does not mend a backend. */}}
startupProbe:
  httpGet: {path: /livez, port: sidecar-ops}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /livez, port: sidecar-ops}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- if $options.readiness }}
readinessProbe:
  httpGet: {path: /readyz, port: sidecar-ops}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 2
{{- end }}
lifecycle:
  {{- if and $options.startWaitSeconds (not $exposed) }}
  {{- /* The kubelet starts the next container once this returns. It must not fail, which would kill this one. */}}
  postStart:
    exec:
      command: [sh, -c, "sidecar health --wait {{ int $options.startWaitSeconds }} || true"]
  {{- end }}
  {{- if and $options.lingerSeconds (not .native) }}
  {{- /* An idle sidecar would exit at once: before its agent's last calls, or before the ingress leaves its Service. */}}
  preStop:
    exec:
      command: [sleep, "{{ int $options.lingerSeconds }}"]
  {{- end }}
resources: {{ $options.resources | default dict | toJson }}
securityContext:
  {{- $confined := include "agent-sidecar.restricted" . | fromYaml | merge (dict "readOnlyRootFilesystem" true) }}
  {{- mergeOverwrite $confined ($options.securityContext | default dict) | toYaml | nindent 2 }}
volumeMounts:
  - {name: sidecar-config, mountPath: /etc/sidecar/config, readOnly: true}
  {{- /* For large proxied requests. Python takes /var/tmp when /tmp is read-only, so /tmp stays free for your mounts. */}}
  - {name: sidecar-tmp, mountPath: /var/tmp}
  {{- if $options.secrets }}
  {{- /* The whole folder: the kubelet never updates a file that is mounted with subPath. */}}
  - {name: sidecar-secrets, mountPath: /etc/sidecar/secrets, readOnly: true}
  {{- end }}
  {{- range $options.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Its volumes. Takes configMap and secrets. */}}
{{- define "agent-sidecar.volumes" -}}
- name: sidecar-config
  configMap: {name: {{ quote .configMap }}}
- name: sidecar-tmp
  emptyDir: {}
{{- with .secrets }}
- name: sidecar-secrets
  projected:
    {{- /* Readable without an fsGroup, which is the pod's owner's to choose. Only the sidecar mounts it. */}}
    defaultMode: 292
    sources:
      {{- range $setting, $from := . }}
      - secret:
          name: {{ quote $from.name }}
          items: [{key: {{ quote $from.key }}, path: {{ quote $setting }}}]
      {{- end }}
{{- end }}
{{- end }}

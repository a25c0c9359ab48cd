{{/*
Gives a workload back with the sidecar in its pods, along with the sidecar's ConfigMap. Other charts include this.
  chart     this chart's context: index .Subcharts "agent-sidecar"
  agent     the agent's name
  workload  the YAML of one Deployment, StatefulSet, DaemonSet, Job, CronJob or Pod
  sidecar   optional values to merge over the chart's `sidecar`
*/}}
{{- define "agent-sidecar.inject" -}}
{{- $chart := required "agent-sidecar.inject needs a chart" .chart -}}
{{- $agent := required "agent-sidecar.inject needs an agent" .agent -}}
{{- /* fromYaml would drop all but the first object without a word, and an upgrade would then delete them. */ -}}
{{- $objects := list -}}
{{- range regexSplit "(?m)^---" (required "agent-sidecar.inject needs a workload" .workload) -1 -}}
  {{- with fromYaml . }}{{ $objects = append $objects . }}{{ end -}}
{{- end -}}
{{- if gt (len $objects) 1 -}}
  {{- fail (printf "%s: the workload must be one object, not %d; move the others out of its template" $agent (len $objects)) -}}
{{- end -}}
{{- $workload := first $objects | default dict -}}
{{- $pod := $workload -}}
{{- range list "jobTemplate" "template" -}}
  {{- $pod = dig "spec" . $pod $pod -}}
{{- end -}}
{{- if not (hasKey ($pod.spec | default dict) "containers") -}}
  {{- fail (printf "%s: the workload has no pod template. %s" $agent ($workload.Error | default "")) -}}
{{- end -}}
{{- $spec := $pod.spec -}}

{{- $role := .role | default "agent" -}}
{{- $options := include "agent-sidecar.options" (dict "chart" $chart "agent" $agent "role" $role "sidecar" .sidecar) | fromJson -}}
{{- $canBeNative := semverCompare ">=1.29.0-0" $chart.Capabilities.KubeVersion.Version -}}
{{- $native := and (eq $role "agent") (or (eq $options.mode "native") (and (eq $options.mode "auto") $canBeNative)) -}}
{{- if and (not $native) (has $workload.kind (list "Job" "CronJob")) -}}
  {{- fail (printf "%s: a plain sidecar would keep a Job from ending; it needs the mode native" $agent) -}}
{{- end -}}

{{- /* The pod's own grace period stays the agent's. The sidecar's linger and 5 s for its exit come on top. */ -}}
{{- $stopSeconds := dig "terminationGracePeriodSeconds" 30 $spec | int -}}
{{- $_ := set $spec "terminationGracePeriodSeconds" (add $stopSeconds $options.lingerSeconds 5) -}}
{{- /* A Service named sidecar would otherwise inject SIDECAR_* variables. */ -}}
{{- $_ := set $spec "enableServiceLinks" false -}}

{{- $config := include "agent-sidecar.toml" $options.settings -}}
{{- $annotations := dict "checksum/sidecar-config" (sha256sum $config) -}}
{{- with $spec.containers -}}
  {{- $_ := set $annotations "kubectl.kubernetes.io/default-container" (first .).name -}}
{{- end -}}
{{- $labels := dict "agent-sidecar/release" $chart.Release.Name "agent-sidecar/role" $role -}}
{{- $_ := set $pod "metadata" (merge ($pod.metadata | default dict) (dict "labels" $labels "annotations" $annotations)) -}}

{{- $container := dict "chart" $chart "role" $role "options" $options "native" $native "stopSeconds" $stopSeconds -}}
{{- $container = include "agent-sidecar.container" $container | fromYaml -}}
{{- if $native -}}
  {{- /* Last, so that a mesh's proxy starts before it and stops after it. */ -}}
  {{- $_ := set $spec "initContainers" (append ($spec.initContainers | default list) $container) -}}
{{- else -}}
  {{- /* First, so that its postStart holds the agent back. */ -}}
  {{- $_ := set $spec "containers" (prepend $spec.containers $container) -}}
{{- end -}}

{{- $configMap := printf "%s-sidecar" $workload.metadata.name -}}
{{- $volumes := include "agent-sidecar.volumes" (dict "configMap" $configMap "secrets" $options.secrets) | fromYamlArray -}}
{{- $_ := set $spec "volumes" (concat ($spec.volumes | default list) $volumes) -}}
{{- range $chart.Values.image.pullSecrets -}}
  {{- $_ := set $spec "imagePullSecrets" (append ($spec.imagePullSecrets | default list) (dict "name" .) | uniq) -}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $configMap }}
  namespace: {{ $workload.metadata.namespace | default $chart.Release.Namespace | quote }}
  labels: {{ toJson $labels }}
data:
  sidecar.toml: |
    {{- trim $config | nindent 4 }}
---
{{ toYaml $workload }}
{{ end }}

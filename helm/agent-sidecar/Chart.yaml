apiVersion: v2
name: agent-sidecar
description: AI agents with their sidecars, and a template that adds the sidecar to another chart's pods.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"

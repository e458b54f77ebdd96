apiVersion: v2
name: rayprism
description: A Kubernetes operator for Ray jobs, with submission modes in WebAssembly
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"

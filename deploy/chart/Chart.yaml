apiVersion: v2
name: ringfence
description: A cluster of Ringfence daemons, which share rate limits with no database.
type: application
version: 0.2.0
kubeVersion: ">=1.30.0-0"

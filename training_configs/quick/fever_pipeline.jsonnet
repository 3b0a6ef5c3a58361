// fever_pipeline in minutes on a CPU.
(import '../fever_pipeline.jsonnet') + (import '../parts.libsonnet').quick

// multirc_pipeline in minutes on a CPU.
(import '../multirc_pipeline.jsonnet') + (import '../parts.libsonnet').quick

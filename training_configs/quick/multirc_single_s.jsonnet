// multirc_single_s in minutes on a CPU.
(import '../multirc_single_s.jsonnet') + (import '../parts.libsonnet').quick

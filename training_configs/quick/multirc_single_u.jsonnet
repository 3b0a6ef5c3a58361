// multirc_single_u in minutes on a CPU.
(import '../multirc_single_u.jsonnet') + (import '../parts.libsonnet').quick

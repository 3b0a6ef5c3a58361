// multirc_blackbox in minutes on a CPU.
(import '../multirc_blackbox.jsonnet') + (import '../parts.libsonnet').quick_blackbox

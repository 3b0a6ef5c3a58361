// fever_blackbox in minutes on a CPU.
(import '../fever_blackbox.jsonnet') + (import '../parts.libsonnet').quick_blackbox

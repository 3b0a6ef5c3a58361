// fever_two_s in minutes on a CPU.
(import '../fever_two_s.jsonnet') + (import '../parts.libsonnet').quick

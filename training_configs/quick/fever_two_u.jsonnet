// fever_two_u in minutes on a CPU.
(import '../fever_two_u.jsonnet') + (import '../parts.libsonnet').quick

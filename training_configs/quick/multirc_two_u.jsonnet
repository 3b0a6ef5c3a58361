// multirc_two_u, sized for a CPU.
(import '../multirc_two_u.jsonnet') + (import '../parts.libsonnet').quick_pairs

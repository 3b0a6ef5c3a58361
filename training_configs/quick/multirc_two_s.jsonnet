// multirc_two_s, sized for a CPU.
(import '../multirc_two_s.jsonnet') + (import '../parts.libsonnet').quick_pairs

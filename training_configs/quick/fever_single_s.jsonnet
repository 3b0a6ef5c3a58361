// FEVER in minutes on a CPU: one sentence, with rationale supervision.
(import '../fever_single_s.jsonnet') + (import '../parts.libsonnet').quick

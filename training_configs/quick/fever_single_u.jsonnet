// FEVER in minutes on a CPU: one sentence, trained on labels only.
(import '../fever_single_u.jsonnet') + (import '../parts.libsonnet').quick

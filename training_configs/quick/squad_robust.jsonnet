// Answers that resist distractors, in minutes on a CPU. Train quick/squad_align_global first.
(import 'squad_align_global.jsonnet') + (import '../squad.libsonnet').robust + {
  settings+:: { start_from: 'runs/quick/squad_align_global/model.tar.gz' },
}

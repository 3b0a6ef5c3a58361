// quick/squad_robust, with a scorer that is also trained on distractors.
(import 'squad_robust.jsonnet') + (import '../squad.libsonnet').distractor_training + {
  model+: { scale: 0.1 },
}

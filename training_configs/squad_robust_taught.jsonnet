// squad_robust, with a scorer that is also trained on distractors. Not yet run at full size.
(import 'squad_robust.jsonnet') + (import 'squad.libsonnet').distractor_training

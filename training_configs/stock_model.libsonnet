// The base of the configs for allennlp-models' SRL and coreference models.
(import 'base.libsonnet') {
  settings+:: {
    train: self.data + '/train.jsonl',
    validation: self.data + '/dev.jsonl',
  },
  local settings = self.settings,

  train_data_path: settings.train,
  validation_data_path: settings.validation,
  evaluation:: null,

  // Matches the parameters that get `learning_rate`; the others get `head_learning_rate`.
  encoder_pattern:: error 'set encoder_pattern',
  fast_encoder:: { type: 'fast_encoder', precision: settings.precision },
  trainer: {
    type: 'rationale',
    num_epochs: settings.epochs,
    optimizer: {
      type: 'huggingface_adamw',
      lr: settings.head_learning_rate,
      parameter_groups: [[[$.encoder_pattern], { lr: settings.learning_rate }]],
      eps: 1e-6,
      weight_decay: 0.01,
    },
    learning_rate_scheduler: { type: 'slanted_triangular', cut_frac: 0.06, ratio: 100 },
    grad_norm: 1.0,
    callbacks: [$.fast_encoder],
    checkpointer: { keep_most_recent_by_count: 1 },
    run_confidence_checks: false,
  },
}

// The settings of Glockner, Habernal and Gurevych (2020). docs/configs.md describes each one.
(import 'base.libsonnet') {
  settings+:: {
    data: error 'set settings.data, or settings.train and settings.validation',
    train: self.data + '/train.jsonl',
    validation: self.data + '/val.jsonl',
    max_sentences: 1,
    supervised: false,
    epochs: 10,
    batch_size: 1,
    learning_rate: 1e-5,
    backward_share: null,
  },
  local settings = self.settings,

  train_data_path: if settings.epochs > 0 then settings.train,
  validation_data_path: settings.validation,
  dataset_reader: { type: 'sentence_candidates', model_name: settings.encoder, max_length: 512, columns: {} },
  data_loader: { batch_size: settings.batch_size, shuffle: true },
  validation_data_loader: { batch_size: 64 },

  model: {
    type: 'sentence_selector',
    encoder: {
      model_name: settings.encoder,
      precision: settings.precision,
      backward_share: settings.backward_share,
    },
    dropout: 0.1,
    max_sentences: settings.max_sentences,
    supervised: settings.supervised,
    temperature: 0.1,
    label_temperature: 0.1,
  },

  trainer: {
    type: 'rationale',
    num_epochs: settings.epochs,
    patience: 3,
    validation_metric: '-loss',
    optimizer: {
      type: 'huggingface_adamw',
      lr: settings.learning_rate,
      eps: 1e-6,
      weight_decay: 0.01,
      correct_bias: false,
    },
    [if settings.epochs > 0 then 'learning_rate_scheduler']: { type: 'slanted_triangular', cut_frac: 0.1, ratio: 32 },
    grad_norm: 1.0,
    grad_clipping: 5.0,
    checkpointer: { keep_most_recent_by_count: 1 },
    run_confidence_checks: false,
  },
}

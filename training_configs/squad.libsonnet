// The settings of Chen and Durrett (2021). docs/alignment.md describes each one.
local graph_configs = {
  light: import 'graphs/light.jsonnet',
  quick: import 'graphs/quick.jsonnet',
  published: import 'graphs/published.jsonnet',
};

{
  baseline: (import 'base.libsonnet') {
    settings+:: {
      data: '$RATIONALE_DATA/squad',
      train: self.data + '/train-v1.1.json',
      validation: self.data + '/dev-v1.1.json',
      epochs: 2,
      batch_size: 16,
      learning_rate: 2e-5,
    },
    local settings = self.settings,

    train_data_path: if settings.epochs > 0 then settings.train,
    validation_data_path: settings.validation,
    dataset_reader: { type: 'questions', columns: {} },
    data_loader: { batch_size: settings.batch_size, shuffle: true, quiet: true },
    validation_data_loader: { batch_size: 64, quiet: true },
    vocabulary: { type: 'empty' },

    model: {
      type: 'qa_baseline',
      encoder: { model_name: settings.encoder, precision: settings.precision },
      max_length: 512,
    },

    trainer: {
      type: 'rationale',
      num_epochs: settings.epochs,
      validation_metric: '+f1',
      optimizer: { type: 'huggingface_adamw', lr: settings.learning_rate, eps: 1e-6, weight_decay: 0.01 },
      [if settings.epochs > 0 then 'learning_rate_scheduler']: { type: 'slanted_triangular', cut_frac: 0.1, ratio: 100 },
      grad_norm: 1.0,
      checkpointer: { keep_most_recent_by_count: 1 },
      run_confidence_checks: false,
    },
  },

  local_alignment: self.baseline {
    settings+:: { graphs: 'published', reader: 'runs/squad_qa_baseline/model.tar.gz' },
    local settings = self.settings,

    dataset_reader+: {
      type: 'question_graphs',
      graphs:
        if std.isObject(settings.graphs) then settings.graphs
        else std.get(graph_configs, settings.graphs, error 'settings.graphs must be light, quick, published or a block'),
    },
    model+: {
      type: 'subpart_alignment',
      reader: { model_name: settings.reader, precision: settings.precision },
      local_weight: 1,
      hinge_weight: 0,
      decoding: { search: 'independent', beam_size: 20, k: 3 },
    },
  },

  global_alignment: self.local_alignment {
    // With a null encoder, the one in the start_from archive is used.
    settings+:: { encoder: null, start_from: 'runs/squad_align_local/model.tar.gz' },
    local settings = self.settings,

    model+: {
      encoder+: { start_from: settings.start_from },
      local_weight: 0,
      hinge_weight: 1,
      decoding+: { search: 'beam' },
    },
  },

  // A trained alignment, with agreement and the reader's span score added. It is only calibrated.
  robust: {
    settings+:: {
      epochs: 0,
      // A public QA model was trained on the whole training file, so calibrate on dev instead.
      local data = self.data,
      validation: { file: data + '/dev-v1.1.json[:30%]', without: data + '/addsent.json', distractors: 0.7 },
    },
    model+: {
      decoding+: { search: 'exact', one_sentence: true, wh_weight: 1, reader_weight: 5, agreement_weight: 25 },
    },
  },
  // Trains the scorer for one more epoch, on passages with synthetic distractors.
  distractor_training: {
    settings+:: {
      epochs: 1,
      local train_file = super.train,
      train: { file: train_file, distractors: 0.7 },
    },
    model+: {
      local_weight: 1,
      hinge_weight: 0,
      // The scorer now discriminates distractors, so the reader and agreement terms weigh less.
      decoding+: { wh_weight: 2, reader_weight: 3, agreement_weight: 12 },
    },
  },

  // A small encoder, to train in minutes on a CPU. It validates on passages held out of training.
  quick: {
    settings+:: {
      encoder: 'cross-encoder/ms-marco-MiniLM-L6-v2',
      train: self.data + '/train-v1.1.json[:95%]',
      validation: self.data + '/train-v1.1.json[95%:]',
      learning_rate: 2e-4,
    },
    model+: { encoder+: { dropout: 0, chunk_tokens: 4096 } },
    trainer+: { no_grad: ['word_embeddings'] },
  },
  quick_alignment: self.quick {
    settings+:: {
      graphs: 'light',
      reader: 'distilbert/distilbert-base-cased-distilled-squad',
      epochs: 1,
    },
    model+: { scale: 0.1 },
  },
}

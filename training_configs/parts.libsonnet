// Mixins to add to a base config.
{
  fever: { settings+:: { data: '$RATIONALE_DATA/fever' } },
  movies: { settings+:: { data: '$RATIONALE_DATA/movies' } },
  multirc: {
    settings+:: { data: '$RATIONALE_DATA/multirc' },
    // Its queries are "question || answer".
    dataset_reader+: { query_separator: '||' },
  },

  supervised: { settings+:: { supervised: true } },
  two_sentences: { settings+:: { max_sentences: 2 } },
  four_epochs: { settings+:: { epochs: 4 } },

  chain: {
    settings+:: { max_sentences: 3, batch_size: 16, learning_rate: 2e-5, epochs: 3 },
    model+: { type: 'evidence_chain', beam_size: 5 },
    trainer+: { optimizer+: { correct_bias: true } },
  },
  supervised_chain: self.chain + self.supervised + {
    model+: { temperature: 1.0, label_temperature: 1.0, member_weight: 0.5, length_penalty: 0.6 },
    trainer+: { optimizer+: { parameter_groups: [[['_prior$'], { lr: 1e-2, weight_decay: 0 }]] } },
  },
  vote: {
    settings+:: { max_sentences: 3, batch_size: 8, learning_rate: 2e-5, epochs: 4, supervised:: null },
    model+: {
      type: 'sentence_vote',
      training_sentences: 6,
      supervised:: null,
      temperature:: null,
      label_temperature:: null,
    },
    trainer+: { optimizer+: { correct_bias: true } },
  },

  blackbox: {
    settings+:: { batch_size: 8, max_sentences:: null, supervised:: null },
    local encoder = super.model.encoder,
    model: { type: 'blackbox', encoder: encoder, dropout: 0.1 },
  },
  pipeline: {
    settings+:: { max_sentences:: null, supervised:: null },
    local encoder = super.model.encoder,
    model: { type: 'sentence_pipeline', encoder: encoder, dropout: 0.1 },
  },
  // A baseline with no encoder, fitted without gradient descent.
  fitted(type):: {
    settings+:: {
      epochs:: 0,
      encoder:: null,
      precision:: null,
      max_sentences:: null,
      supervised:: null,
      learning_rate:: 0,
      backward_share:: null,
    },
    train_data_path: self.settings.train,
    model: { type: type },
  },
  constant_low_rate: {
    settings+:: { learning_rate: 5e-6 },
    trainer+: { learning_rate_scheduler:: null },
  },

  // Validates on `percent` of the training documents, so the validation file stays unused.
  held_out(percent):: {
    settings+:: {
      train: self.data + '/train.jsonl[:%d%%]' % (100 - percent),
      validation: self.data + '/train.jsonl[%d%%:]' % (100 - percent),
    },
  },

  // Splits one data file by document. The held-out 15% is for validation and calibration.
  one_file: {
    settings+:: {
      data: error 'name your file with --data',
      train: self.data + '[:85%]',
      validation: self.data + '[85%:]',
    },
    // A rare label may occur only in the held-out split.
    datasets_for_vocab_creation: null,
  },

  // A small encoder and the sampled backward pass, to train in minutes on a CPU.
  quick: $.held_out(2) {
    settings+:: {
      encoder: 'cross-encoder/ms-marco-MiniLM-L6-v2',
      epochs: 1,
      batch_size: 8,
      learning_rate: 1e-4,
      backward_share: 0.12,
    },
    dataset_reader+: { restore_brackets: true },
    model+: { dropout: 0, encoder+: { dropout: 0 } },
    trainer+: { no_grad: ['word_embeddings'], optimizer+: { correct_bias: true } },
  },
  // A pair outscores its best sentence only after thousands of steps. This takes one step per example,
  // as the paper does, and keeps the steps cheap by freezing the first five layers.
  quick_pairs: self.quick {
    settings+:: { batch_size: 1, learning_rate: 3e-4, backward_share: null },
    model+: { dropout: 0.1, encoder+: { chunk_tokens: 4096 } },
    trainer+: { no_grad: ['embeddings', 'layer\\.[0-4]\\.'], optimizer+: { correct_bias: false } },
  },
  // Movies has only 1,600 reviews, so it needs more steps per example than `quick` takes.
  quick_movies: {
    settings+:: { encoder: 'intfloat/e5-small-v2', epochs: 2, batch_size: 4 },
  },
  // The blackbox model has one input per example, so there are no candidates to sample.
  quick_blackbox: self.quick {
    settings+:: { backward_share: null },
    model+: { encoder+: { chunk_tokens: 4096 } },
    trainer+: { learning_rate_scheduler::: { type: 'slanted_triangular', cut_frac: 0.1, ratio: 32 } },
  },
  quick_stock_model: $.held_out(4) {
    settings+:: { encoder: 'sentence-transformers/all-MiniLM-L12-v2' },
    fast_encoder+:: { attention_dropout: 0 },
    trainer+: { no_grad: ['word_embeddings'] },
  },
}

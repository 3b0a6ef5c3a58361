// allennlp-models' coarse-to-fine coreference model (Lee, He and Zettlemoyer 2018), on OntoGUM.
(import 'stock_model.libsonnet') {
  settings+:: {
    encoder: 'bert-base-cased',
    // The encoder's hidden size, which AllenNLP's layers take as a parameter.
    encoder_size: 768,
    // The maximum number of wordpieces in one encoder input.
    segment: 384,
    data: '$RATIONALE_DATA/ontogum',
    // Words in a training instance; null for whole documents, as in validation.
    window: null,
    max_span_width: 16,
    spans_per_word: 0.4,
    max_antecedents: 50,
    hidden_size: 1000,
    epochs: 30,
    learning_rate: 2e-5,
    head_learning_rate: 3e-4,
  },
  local settings = self.settings,
  local embedder = {
    type: 'pretrained_transformer_mismatched',
    model_name: settings.encoder,
    max_length: settings.segment,
  },
  local feature_size = 20,
  // Two endpoints, the pooled words, and the width.
  local span_size = 3 * settings.encoder_size + feature_size,
  local make_feedforward(input_dim) = {
    input_dim: input_dim,
    num_layers: 2,
    hidden_dims: settings.hidden_size,
    activations: 'relu',
    dropout: 0.2,
  },

  validation_dataset_reader: {
    type: 'ontogum',
    token_indexers: { tokens: embedder },
    max_span_width: settings.max_span_width,
  },
  dataset_reader: self.validation_dataset_reader { window: settings.window },
  data_loader: { batch_size: 1, shuffle: true },

  model: {
    type: 'coref',
    text_field_embedder: { token_embedders: { tokens: embedder } },
    context_layer: { type: 'pass_through', input_dim: settings.encoder_size },
    mention_feedforward: make_feedforward(span_size),
    antecedent_feedforward: make_feedforward(3 * span_size + feature_size),
    feature_size: feature_size,
    max_span_width: settings.max_span_width,
    spans_per_word: settings.spans_per_word,
    max_antecedents: settings.max_antecedents,
    coarse_to_fine: true,
    // The bilinear score starts near 0, so that it does not dominate the other scores.
    initializer: { regexes: [['_coarse2fine_scorer', { type: 'zero' }]] },
  },
  encoder_pattern:: 'transformer_model',
  trainer+: { validation_metric: '+coref_f1', callbacks+: [{ type: 'mention_loss' }] },
}

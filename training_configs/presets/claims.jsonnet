// The claim checker, which needs no training. settings.encoder may be any NLI checkpoint.
(import '../selection.libsonnet') {
  settings+:: {
    encoder: 'MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli',
    // With null, sentences are ranked by shared terms. That is the default if the encoder's path
    // starts with "/", "." or "~", so that a local checkpoint needs no download.
    ranker: if std.member('/.~', self.encoder[0]) then null else 'cross-encoder/ms-marco-MiniLM-L6-v2',
    labels: { entailment: 'SUPPORTS', contradiction: 'REFUTES', neutral: 'NOT ENOUGH INFO' },
    max_sentences: 8,
    supervised: true,
    train: error 'set settings.train',
    validation: null,
    epochs: 0,
    batch_size: 8,
    data:: null,
  },
  local settings = self.settings,
  local encoder = super.model.encoder,

  // The evidence is the premise.
  dataset_reader+: { query_first: false, restore_brackets: true },
  model: {
    type: 'nli_selector',
    encoder: encoder,
    [if settings.ranker != null then 'ranker']: { model_name: settings.ranker, precision: settings.precision },
    labels: settings.labels,
    max_sentences: settings.max_sentences,
    supervised: settings.supervised,
  },
  trainer+: { optimizer+: { correct_bias: true } },
}

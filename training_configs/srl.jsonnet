// allennlp-models' BERT SRL model (Shi and Lin 2019), on the verbs of open PropBank data.
(import 'stock_model.libsonnet') {
  settings+:: {
    data: '$RATIONALE_DATA/propbank',
    epochs: 15,
    batch_size: 32,
    learning_rate: 5e-5,
    head_learning_rate: 1e-3,
  },
  local settings = self.settings,

  dataset_reader: { type: 'propbank', bert_model_name: settings.encoder },
  data_loader: {
    batch_sampler: { type: 'bucket', batch_size: settings.batch_size, sorting_keys: ['tokens'] },
  },
  model: { type: 'srl_bert', bert_model: settings.encoder, embedding_dropout: 0.1 },
  encoder_pattern:: '^bert_model',
  trainer+: { validation_metric: '+f1-measure-overall' },
}

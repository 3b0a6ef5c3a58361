// Your claims, each with a text and a label: allennlp train my_data/claims --data claims.csv
local mixins = import '../parts.libsonnet';

(import '../presets/claims.jsonnet') + mixins.one_file + {
  settings+:: {
    data::: super.data,
    // With null, the relation of each label is inferred from its name.
    labels: null,
    epochs: 2,
    batch_size: 4,
    learning_rate: 2e-5,
  },
  model+: { infer_labels: true, encoder+: { dropout: 0 } },
  trainer+: {
    no_grad: ['embeddings'],
    // A model has one of these two modules, depending on its labels.
    optimizer+: { parameter_groups: [[['^(classifier|combiner)'], { lr: 3e-3 }]] },
  },
}

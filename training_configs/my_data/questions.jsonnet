// Your questions, each with a passage and an answer:
// allennlp train my_data/questions --data questions.csv
local squad = import '../squad.libsonnet';

squad.local_alignment + squad.quick_alignment + (import '../parts.libsonnet').one_file + {
  settings+:: {
    // A small dataset cannot train answer extraction, so the encoder starts from the QA model.
    encoder: self.reader,
    epochs: 4,
    batch_size: 8,
    learning_rate: 5e-5,
  },
  dataset_reader+: { graphs+: { cache: null } },
  // Both losses in one run, instead of a local run and then a global run.
  model+: { hinge_weight: 1, decoding+: { search: 'exact' } },
  trainer+: { validation_metric: '-loss' },
}

// Your texts, each with a label: allennlp train my_data/reviews --data reviews.csv
(import '../quick/movies_vote_u.jsonnet') + (import '../parts.libsonnet').one_file + {
  // Short texts leave few sentences to skip, so the gradient is exact.
  settings+:: { epochs: 4, backward_share: null },
  trainer+: { optimizer+: { parameter_groups: [[['^classifier'], { lr: 2e-3 }]] } },
}

// The structured SVM in minutes on a CPU. Train quick/squad_align_local first.
local squad = import '../squad.libsonnet';

squad.global_alignment + squad.quick_alignment + {
  settings+:: {
    encoder: null,
    start_from: 'runs/quick/squad_align_local/model.tar.gz',
    learning_rate: 1e-4,
  },
  model+: {
    // Smaller scores widen the relative margin, so more examples have a nonzero hinge loss.
    scale: 0.04,
    // The other question nodes are easy to match, and would otherwise outweigh the wh-node.
    decoding+: { search: 'exact', wh_weight: 4 },
  },
}

// MultiRC in minutes on a CPU: evidence chains, with rationale supervision.
local mixins = import '../parts.libsonnet';

(import '../multirc_chain_s.jsonnet') + mixins.quick + mixins.held_out(4) + {
  // Training encodes only a few sentence sets per example, so sampling them saves little.
  settings+:: { batch_size: 16, learning_rate: 1.5e-4, backward_share: null },
  model+: { encoder+: { chunk_tokens: 8192 } },
}

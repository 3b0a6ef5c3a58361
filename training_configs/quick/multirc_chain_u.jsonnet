// MultiRC in minutes on a CPU: evidence chains trained on labels only, on a fifth of the documents.
local mixins = import '../parts.libsonnet';

(import '../multirc_chain_u.jsonnet') + mixins.quick + mixins.held_out(2) + {
  settings+:: { train: self.data + '/train.jsonl[:20%]', max_sentences: 2 },
  model+: { beam_size: 4 },
}

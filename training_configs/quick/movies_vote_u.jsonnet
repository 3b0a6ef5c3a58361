// Movies in minutes on a CPU: a vote of the most decisive sentences, trained on labels only.
local mixins = import '../parts.libsonnet';

(import '../movies_vote_u.jsonnet') + mixins.quick + mixins.held_out(10) + {
  settings+:: { encoder: 'intfloat/e5-small-v2', epochs: 2, backward_share: 0.15 },
}

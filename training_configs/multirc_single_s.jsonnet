// MultiRC: one sentence, with rationale supervision.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.multirc + mixins.supervised

// Movies: one sentence, with rationale supervision.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.movies + mixins.supervised + mixins.four_epochs

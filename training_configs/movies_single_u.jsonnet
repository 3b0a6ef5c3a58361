// Movies: one sentence, trained on labels only.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.movies + mixins.four_epochs

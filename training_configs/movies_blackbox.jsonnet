// Movies: BERT on the whole document, with no rationale.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.movies + mixins.blackbox + mixins.constant_low_rate

// MultiRC: BERT on the whole document, with no rationale.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.multirc + mixins.blackbox + mixins.constant_low_rate

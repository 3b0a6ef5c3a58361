// FEVER: a supervised selector, then a separate classifier on its best sentence.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.fever + mixins.pipeline

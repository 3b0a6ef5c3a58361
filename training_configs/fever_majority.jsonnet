// FEVER: always the most frequent label.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.fever + mixins.fitted('majority')

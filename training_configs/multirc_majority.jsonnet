// MultiRC: always the most frequent label.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.multirc + mixins.fitted('majority')

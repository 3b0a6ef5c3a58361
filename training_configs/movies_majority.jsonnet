// Movies: always the most frequent label.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.movies + mixins.fitted('majority')

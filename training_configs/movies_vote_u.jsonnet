// Movies: a vote of the most decisive sentences, trained on labels only. Not yet run at full size.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.movies + mixins.vote

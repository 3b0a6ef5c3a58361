// MultiRC: up to two sentences, trained on labels only.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.multirc + mixins.two_sentences

// FEVER: up to two sentences, trained on labels only.
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.fever + mixins.two_sentences

// MultiRC: logistic regression on one sentence's word overlap (section 5.4).
local mixins = import 'parts.libsonnet';

(import 'selection.libsonnet') + mixins.multirc + mixins.fitted('word_overlap')

// movies_blackbox, sized for a CPU.
local mixins = import '../parts.libsonnet';

(import '../movies_blackbox.jsonnet') + mixins.quick_blackbox + mixins.quick_movies

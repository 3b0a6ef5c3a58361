// movies_single_s, sized for a CPU.
local mixins = import '../parts.libsonnet';

(import '../movies_single_s.jsonnet') + mixins.quick + mixins.quick_movies

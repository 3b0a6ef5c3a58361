// An extractive reader in minutes on a CPU, to compare the quick alignment models with.
local squad = import '../squad.libsonnet';

squad.baseline + squad.quick

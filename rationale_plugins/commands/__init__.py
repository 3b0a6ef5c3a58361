"""The `allennlp` subcommands. Those that replace an upstream command keep all of its flags."""

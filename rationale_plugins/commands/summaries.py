"""The command list of `allennlp --help`, which is printed without importing the commands."""

SUMMARIES = {
    "analyze": "Make a table or figure of either paper from prediction files.",
    "annotate": "Build the predicate-argument graphs of questions and passages, and cache them.",
    "build-vocab": "Build a vocabulary from an experiment config file.",
    "cached-path": "Cache remote files to the AllenNLP cache.",
    "checklist": "Run a trained model through a checklist suite.",
    "count-instances": "Count the number of training instances in an experiment config file.",
    "diff": "Display a diff between two model checkpoints.",
    "evaluate": "Evaluate an archive, a preset or a checkpoint on labelled data.",
    "experiment": "Run a grid of configs, seeds, training sizes and test sets, and tabulate it.",
    "export": "Save a trained model's transformer so that `from_pretrained` loads it.",
    "find-lr": "Find a learning rate range.",
    "predict": "Make predictions with an archive, a preset or a checkpoint.",
    "print-results": "Print results from allennlp serialization directories to the console.",
    "push-to-hf": "Does not work with the current Hugging Face Hub; use `hf upload`.",
    "report": "Show predictions with their evidence in context, as one page that works offline.",
    "score": "Score predictions, ours or in ERASER's or SQuAD's format, with confidence intervals.",
    "serve": "Serve a model over HTTP, with a page on which to try it.",
    "test-install": "Test AllenNLP installation.",
    "train": "Train a model.",
}

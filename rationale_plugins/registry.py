"""Registers every class of this package. `compat` imports it at AllenNLP's first lookup."""

# ruff: noqa: F401
import rationale_plugins.alignment.dataset_readers.questions
import rationale_plugins.alignment.models.aligned_reader
import rationale_plugins.alignment.models.qa_baseline
import rationale_plugins.alignment.models.subpart_alignment
import rationale_plugins.alignment.predictor
import rationale_plugins.commands.annotate
import rationale_plugins.commands.diff
import rationale_plugins.commands.evaluate
import rationale_plugins.commands.experiment
import rationale_plugins.commands.export
import rationale_plugins.commands.find_lr
import rationale_plugins.commands.predict
import rationale_plugins.commands.serve
import rationale_plugins.commands.standalone
import rationale_plugins.commands.train
import rationale_plugins.graphs.annotators.coref
import rationale_plugins.graphs.annotators.srl
import rationale_plugins.graphs.dataset_readers.coref
import rationale_plugins.graphs.dataset_readers.srl
import rationale_plugins.graphs.mention_loss
import rationale_plugins.selection.dataset_readers.sentence_candidates
import rationale_plugins.selection.models.baselines
import rationale_plugins.selection.models.evidence_chain
import rationale_plugins.selection.models.sentence_pipeline
import rationale_plugins.selection.models.sentence_selector
import rationale_plugins.selection.models.sentence_vote
import rationale_plugins.selection.predictor
import rationale_plugins.training.evaluator
import rationale_plugins.training.fast_encoder
import rationale_plugins.training.trainer
import rationale_plugins.verification.dataset_readers.responses
import rationale_plugins.verification.models.nli_selector
import rationale_plugins.verification.models.response_checker
import rationale_plugins.verification.predictor

// SQuAD: the paper's BERT QA, which is also the answer reader of the two alignment models.
(import 'squad.libsonnet').baseline

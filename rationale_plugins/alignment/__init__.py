"""Question answering by sub-part alignment (Chen and Durrett 2021).

Section numbers refer to that paper. An alignment maps each node of the question graph to one node
of the context graph. In shapes, `question_nodes` and `context_nodes` are the paper's m and n.
A score of -inf forbids a pair, True in a mask allows one, and every span is end-exclusive.
"QA model" is the extractive model that the config calls `reader`.
"""

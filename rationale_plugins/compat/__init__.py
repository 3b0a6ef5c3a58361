"""Runs the unmodified AllenNLP 2.10.1 wheels on current libraries, and installs them."""

"""The transformer encoder that every model uses, with its tokenizer and its saved form."""

"""Sentence rationales (Glockner, Habernal and Gurevych 2020): select evidence, then predict."""

"""Tables in, arrays out: formulas and column types."""

"""Tables in, arrays out: formulas, column types and file readers."""

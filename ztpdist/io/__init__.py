"""Users' formats in, labelled results out."""

"""Finding and filling counts that were lost in runs along time.

Everything here works on matrices with a row for each series and a column for each step.
"""

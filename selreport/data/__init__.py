"""A DataFrame to checked columns, and the rows that all candidates share."""

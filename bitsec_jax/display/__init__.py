"""Results as text, tables, plots and reports."""

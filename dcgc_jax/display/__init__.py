"""What every report is made of: text, tables, plots and the frame of a page."""

"""Result types, their plots (`anymass.report.plots`) and the HTML pages."""

"""Rendering: TSV, summaries, plots and the page. Only here are numbers rounded and worded."""

"""Figures and one HTML page, from a run folder and nothing else."""

from cat_sim.report.run_report import Report, findings, notebook_html, write_report

__all__ = ["Report", "findings", "notebook_html", "write_report"]

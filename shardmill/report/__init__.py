"""`report.html`: a version on one page that needs no other file and runs no script."""

from shardmill.report.page import write_report

__all__ = ["write_report"]

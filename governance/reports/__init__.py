"""Builds the tables for auditors: on a page, as CSV and as PDF."""

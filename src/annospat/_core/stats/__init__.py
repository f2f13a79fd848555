"""Tests between groups of patients, for many features at once."""

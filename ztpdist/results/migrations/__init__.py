"""Fits that earlier releases stored, as objects of today. They are migrated on opening."""

"""Hands copies to the people who may have them, and enters each in the register."""

"""The audit trail: `chain` writes it, `exports` hands it over and `verification` checks it."""
